// Written by hearth.sglang. Changes are undone by the next run.
// Reading the files that say what the router is to do. They are read anew for each request.
import crypto from 'crypto';
import fs from 'fs';

function own(object, name) {
    return Object.prototype.hasOwnProperty.call(object, name) ? object[name] : undefined;
}

// What `act` returns, or undefined if it fails with that code.
function barring(code, act) {
    try {
        return act();
    } catch (error) {
        if (error.code === code) return undefined;
        throw error;
    }
}

function readIfThere(path) {
    return barring('ENOENT', () => fs.readFileSync(path, 'utf8')) || '';
}

function keyOf(r) {
    const bearer = /^Bearer +(\S+)$/i.exec(r.headersIn['Authorization'] || '');
    return bearer ? bearer[1] : r.headersIn['X-Api-Key'] || '';
}

function digestOfKey(r) {
    return crypto.createHash('sha256').update(keyOf(r)).digest('hex');
}

// Such a key has a table of its own, by which a gate reaches a release before any caller does.
function isPreview(r) {
    return keyOf(r).startsWith('hearth-preview-');
}

function readTable(r) {
    const suffix = isPreview(r) ? `.${digestOfKey(r)}` : '';
    return JSON.parse(readIfThere(r.variables.hearth_table + suffix) || 'null');
}

function isOutOfService(r) {
    return readIfThere(r.variables.hearth_out_of_service) !== '';
}

// Whether callers are to go to another host. This one still serves those that call it themselves.
function isOut(r) {
    return isOutOfService(r) || readIfThere(r.variables.hearth_draining) !== '';
}

function isRunning(pid) {
    return barring('ENOENT', () => fs.statSync(`/proc/${pid}`)) !== undefined;
}

export default {own, barring, readIfThere, digestOfKey, isPreview, readTable, isOutOfService, isOut, isRunning};
