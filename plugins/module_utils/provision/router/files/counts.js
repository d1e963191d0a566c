// Written by hearth.sglang. Changes are undone by the next run.
// Counting requests. njs 0.7.9 has no memory that workers share, so each worker keeps its totals for each caller in a
// file, counts-CALLER/PID, that nobody else writes. A scrape adds them up.
import fs from 'fs';
import callers from 'callers.js';
import state from 'state.js';

const FOLDER = 'counts-';
const REQUESTS = 'hearth_requests_total';
const FIRST_BYTE = 'hearth_first_byte_seconds';
const LAST_CALL = 'hearth_caller_last_request_timestamp_seconds';

// After a reload a worker carries on the file of one that has ended, so totals never fall and files do not pile up.
function readOrInherit(folder, path) {
    const text = state.readIfThere(path);
    if (text) return text;
    state.barring('EEXIST', () => fs.mkdirSync(folder));
    fs.readdirSync(folder).some(function (pid) {
        return !state.isRunning(pid) && state.barring('ENOENT', () => (fs.renameSync(`${folder}/${pid}`, path), true));
    });
    return state.readIfThere(path) || '{}';
}

// nginx lists a time for each server that it has asked. The last one answered.
function lastTime(times) {
    return Number(times.split(/[,:]/).pop());
}

function isCounted(r) {
    const v = r.variables;
    if (r.method === 'OPTIONS' || /^\/(health|services|_hearth)(\/|$)/.test(v.hearth_path || r.uri)) return false;
    if (r.headersIn['X-Hearth-Balancer'] === 'first' && ['404', '429', '503'].includes(v.status)) return false;
    const cameInAgain = !v.hearth_alias && (v.upstream_addr || '').startsWith('unix:');  // from the spool
    return !cameInAgain;
}

// Every label is a name from the keys or the routes, or a status. Nothing that a caller writes becomes one.
function count(r) {
    const v = r.variables, caller = callers.name(r) || 'unknown';
    const folder = `${v.hearth_runtime}/${FOLDER}${caller}`, path = `${folder}/${v.pid}`;
    const totals = JSON.parse(readOrInherit(folder, path));
    const add = (series, amount) => totals[series] = (totals[series] || 0) + amount;
    const who = `alias=${JSON.stringify(decodeURIComponent(v.hearth_alias))},caller="${caller}"`;
    add(`${REQUESTS}{${who},code="${v.status}"}`, 1);
    totals[`${LAST_CALL}{caller="${caller}"}`] = Math.floor(Date.now() / 1000);
    if (v.status === '200' && v.hearth_alias) {
        const sending = lastTime(v.upstream_response_time) - lastTime(v.upstream_header_time);
        const waited = Math.max(0, Number(v.request_time) - sending);
        const labels = `${who},stream="${(v.sent_http_content_type || '').startsWith('text/event-stream')}"`;
        [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300].forEach(function (most) {
            add(`${FIRST_BYTE}_bucket{${labels},le="${most}"}`, waited <= most ? 1 : 0);
        });
        add(`${FIRST_BYTE}_bucket{${labels},le="+Inf"}`, 1);
        add(`${FIRST_BYTE}_count{${labels}}`, 1);
        add(`${FIRST_BYTE}_sum{${labels}}`, waited);
    }
    const draft = `${v.hearth_runtime}/draft-${v.pid}`;
    fs.writeFileSync(draft, JSON.stringify(totals));
    fs.renameSync(draft, path);
}

// nginx calls this however a request ends, to learn whether to log it.
function ended(r) {
    callers.returnTicket(r);
    if (isCounted(r)) count(r);
    return '';
}

function folders(r) {
    const runtime = r.variables.hearth_runtime;
    return fs.readdirSync(runtime).filter(name => name.startsWith(FOLDER)).map(name => `${runtime}/${name}`);
}

// One caller's lines of the metrics.
function samples(folder) {
    const texts = fs.readdirSync(folder).map(pid => state.readIfThere(`${folder}/${pid}`));
    if (texts.includes('')) return samples(folder);  // a worker has just inherited that file
    const sums = {};
    texts.map(text => JSON.parse(text)).forEach(function (totals) {
        Object.keys(totals).forEach(function (series) {
            var before = sums[series] || 0;
            sums[series] = series.startsWith(LAST_CALL) ? Math.max(before, totals[series]) : before + totals[series];
        });
    });
    return Object.keys(sums).sort().map(series => `${series} ${sums[series]}`);
}

function families() {
    return [
        {name: REQUESTS, type: 'counter', help: 'Requests that have ended, by their status.'},
        {name: FIRST_BYTE, type: 'histogram', help: 'From the arrival of a request to the start of its good answer.'},
        {name: LAST_CALL, type: 'gauge', help: "When the caller's last request ended."},
    ];
}

export default {ended, folders, samples, families};
