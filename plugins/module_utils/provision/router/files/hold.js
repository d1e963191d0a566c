// Written by hearth.sglang. Changes are undone by the next run.
// Callers of a held alias wait here until it is routed again. hold.conf has the way that they take.
import fs from 'fs';

// njs frees nothing until a request ends, so looks are cheap and grow rarer: about 250 in five minutes.
const SHORTEST_PAUSE_MS = 100;
const PAUSE_PER_WAIT = 0.02;

function readTable(r) {
    return JSON.parse(fs.readFileSync(r.variables.hearth_table, 'utf8'));
}

// Whether the method of that name got through to the caller.
function writes(r, method, text) {
    try {
        r[method](text);
        return true;
    } catch (error) {
        return false;
    }
}

// The answer ends when the alias is no longer held, or the caller's time is up. Its status is only a signal.
// Each look sends a byte, because only a write that fails tells a script that its caller has hung up.
function wait(r) {
    const alias = decodeURIComponent(r.headersIn['X-Alias']);
    const path = r.variables.hearth_table, limit = 1000 * Number(r.variables.hearth_hold_timeout);
    let read = {}, waited = 0;  // the sum of the pauses, since the wall clock may step
    function isHeld() {
        const file = fs.statSync(path);
        if (file.ino === read.ino && file.mtimeMs === read.mtimeMs) return true;
        read = file;
        return (readTable(r).held || []).includes(alias);
    }
    function look() {
        const pause = Math.min(Math.max(SHORTEST_PAUSE_MS, Math.floor(waited * PAUSE_PER_WAIT)), limit - waited);
        waited += pause;
        try {
            if (pause > 0 && isHeld() && writes(r, 'send', ' ')) return setTimeout(look, pause);
        } catch (error) {
            r.error(`Cannot read the routes: ${error}`);
        }
        writes(r, 'finish');
    }
    r.status = 410;
    writes(r, 'sendHeader');
    look();
}

export default {wait};
