// Written by hearth.sglang. Changes are undone by the next run.
// Who is calling, and what that caller may do.
import fs from 'fs';
import state from 'state.js';

function readKeys(r) {
    return JSON.parse(fs.readFileSync(r.variables.hearth_keys, 'utf8'));
}

function identify(r) {
    if (state.isPreview(r)) return {name: state.readTable(r) ? 'local' : ''};
    const keys = readKeys(r), digest = state.digestOfKey(r), place = keys.clients.indexOf(digest);
    if (digest === keys.local) return {name: 'local'};
    if (keys.clients.length === 0) return {name: 'anyone'};
    if (place < 0) return {name: ''};
    return Object.assign({name: `key-${place + 1}`, max_requests: keys.max_requests}, (keys.callers || [])[place]);
}

// The caller's name, aliases and limit, as they were when the request came in.
function grant(r) {
    if (!r.variables.hearth_grant) r.variables.hearth_grant = JSON.stringify(identify(r));
    return JSON.parse(r.variables.hearth_grant);
}

// Empty, also after any exception, means refused.
function name(r) {
    return grant(r).name;
}

function needsKey(r) {
    return name(r) !== 'anyone';
}

function admin(r) {
    return (readKeys(r).admins || []).includes(state.digestOfKey(r)) ? 'yes' : '';
}

// A balancer holds digests only, as a host does. One of those shows that it serves the same callers.
function isProber(r) {
    const clients = readKeys(r).clients;
    return clients.length === 0 || clients.includes(r.headersIn['X-Hearth-Digest']);
}

// Those of the aliases that the caller may use. To that caller, the others do not exist.
function usable(r, aliases) {
    const allowed = grant(r).aliases;
    return allowed ? aliases.filter(alias => allowed.includes(alias)) : aliases;
}

// The labels under which the engine counts the request's tokens. The caller may add others, but only as plain text:
// an engine that cannot read the header drops all of it, and so the name.
function labels(r) {
    let given;
    try {
        given = JSON.parse(r.headersIn[r.variables.hearth_labels_header] || '{}');
    } catch (error) {
        given = {};
    }
    const found = {};
    Object.keys(Object(given)).forEach(function (label) {
        const value = typeof given[label] === 'object' ? '' : String(given[label]);
        if (/^[A-Za-z_]\w*$/.test(label) && /^[ -~]+$/.test(value)) found[label] = value;
    });
    // Each name makes the engine's metrics slower to read, so only keys that were given one have it there.
    found[r.variables.hearth_caller_label] = /^key-[0-9]+$/.test(name(r)) ? '' : name(r);
    return JSON.stringify(found);
}

// nginx's own limits are part of its configuration, and a reload fails requests. So a request of a limited key keeps a
// file, its ticket, while it is in flight. It makes the ticket before it counts them, so the limit is never passed.
// Returns the limit if the request is over it.
function overLimit(r) {
    const caller = grant(r), v = r.variables;
    if (!caller.max_requests) return '';
    const folder = `${v.hearth_runtime}/tickets-${caller.name}`;
    state.barring('EEXIST', () => fs.mkdirSync(folder));
    v.hearth_ticket = `${folder}/${v.pid}-${v.connection}-${v.connection_requests}`;
    fs.writeFileSync(v.hearth_ticket, '');
    const tickets = fs.readdirSync(folder);
    if (tickets.length <= caller.max_requests || withoutOrphans(folder, tickets) <= caller.max_requests) return '';
    returnTicket(r);
    return String(caller.max_requests);
}

// Removes the tickets of workers that have crashed, and returns how many are left.
function withoutOrphans(folder, tickets) {
    const running = {};
    return tickets.filter(function (ticket) {
        const pid = parseInt(ticket, 10);
        if (running[pid] === undefined) running[pid] = state.isRunning(pid);
        if (!running[pid]) state.barring('ENOENT', () => fs.unlinkSync(`${folder}/${ticket}`));
        return running[pid];
    }).length;
}

function returnTicket(r) {
    if (r.variables.hearth_ticket) fs.unlinkSync(r.variables.hearth_ticket);
    r.variables.hearth_ticket = '';
}

export default {name, needsKey, admin, isProber, usable, labels, overLimit, returnTicket};
