// Written by hearth.sglang. Changes are undone by the next run.
import crypto from 'crypto';
import fs from 'fs';
import scan from 'body.js';

const LARGE_BODY = 1048576;
const LONGEST_ALIAS = 4096;
// A client that sends no name is no browser.
const LOOPBACK_NAME = /^(|([a-z0-9_-]+\.)*localhost|127(\.[0-9]{1,3}){3}|\[::1\])$/;

function own(object, name) {
    return Object.prototype.hasOwnProperty.call(object, name) ? object[name] : undefined;
}

function readIfThere(path) {
    try {
        return fs.readFileSync(path, 'utf8');
    } catch (error) {
        if (error.code === 'ENOENT') return '';
        throw error;
    }
}

function readTable(r) {
    return JSON.parse(readIfThere(r.variables.hearth_table) || 'null');
}

function isOutOfService(r) {
    return readIfThere(r.variables.hearth_out_of_service) !== '';
}

// Whether callers of the alias, or with none of any alias, are to go to another host. This one still serves them.
function isOut(r, alias) {
    const draining = JSON.parse(readIfThere(r.variables.hearth_draining) || '{"aliases": []}').aliases;
    return isOutOfService(r) || (alias ? draining.includes(alias) : draining.length > 0);
}

function refuse(r, status, code, message) {
    const type = status < 500 ? 'invalid_request_error' : 'server_error';
    r.return(status, JSON.stringify({error: {message, type, param: null, code}}));
}

function refuseUnrouted(r) {
    refuse(r, 503, 'no_routes', 'This host is not serving yet. Try again shortly.');
}

function refuseUnknown(r, alias, table) {
    const known = Object.keys(table.routes).sort().join(', ') || 'none';
    refuse(r, 404, 'model_not_found', `The model '${alias}' does not exist. Models here: ${known}.`);
}

function readKeys(r) {
    return JSON.parse(fs.readFileSync(r.variables.hearth_keys, 'utf8'));
}

function digestOfKey(r) {
    const bearer = /^Bearer +(\S+)$/i.exec(r.headersIn['Authorization'] || '');
    return crypto.createHash('sha256').update(bearer ? bearer[1] : r.headersIn['X-Api-Key'] || '').digest('hex');
}

// Who is calling: "local", "anyone", or a key's digest. Empty, also after any exception, means refused.
function caller(r) {
    const keys = readKeys(r), digest = digestOfKey(r);
    if (digest === keys.local) return 'local';
    if (keys.clients.length === 0) return 'anyone';
    return keys.clients.includes(digest) ? digest : '';
}

// With no keys, any web page that a browser on this host shows could call the router: by a name of the page's own that
// resolves to loopback, or by posting there directly. Empty, also after any exception, means refused.
function welcome(r) {
    if (r.remoteAddress === 'unix:') return 'yes';  // an upload that comes in again from the spool
    const origin = r.headersIn['Origin'], itself = `${r.variables.scheme}://${r.headersIn['Host']}`;
    const isFriend = origin === undefined || origin === itself || r.variables.hearth_origin;
    return (isFriend && LOOPBACK_NAME.test(r.variables.host || '')) || readKeys(r).clients.length > 0 ? 'yes' : '';
}

function admin(r) {
    return (readKeys(r).admins || []).includes(digestOfKey(r)) ? 'yes' : '';
}

function large(r) {
    return Number(r.headersIn['Content-Length']) > LARGE_BODY ? r.variables.hearth_counted : '';
}

function parseString(body, start, end) {
    try {
        return JSON.parse(body.toString('utf8', start, end));
    } catch (error) {
        return undefined;
    }
}

function aimAt(r, route) {
    r.variables.hearth_engine = `127.0.0.1:${route.port}`;
    r.variables.hearth_authorization = route.key ? `Bearer ${route.key}` : '';
}

function infer(r) {
    const body = Number(r.headersIn['Content-Length']) > 0 ? r.requestBuffer : Buffer.from(' ');
    scan.findModel(body, function (problem, start, end) {
        if (problem) return refuse(r, 400, 'invalid_body', problem);
        const alias = end - start <= LONGEST_ALIAS ? parseString(body, start, end) : undefined;
        if (alias === undefined) return refuse(r, 400, 'invalid_body', "'model' is not a usable name.");
        r.subrequest('/_hearth/cut', {body: body.subarray(0, start), args: body.subarray(end)}, function (reply) {
            if (reply.status !== 204) return r.return(500);
            // Reading a large body and passing it on each copy it, and must not share a turn.
            if (body.length > LARGE_BODY) setTimeout(() => dispatch(r, alias), 1);
            else dispatch(r, alias);
        });
    });
}

// The table is read last, so that a slow upload goes to the engine that owns the alias when it ends.
function dispatch(r, alias) {
    const table = readTable(r);
    if (!table) return refuseUnrouted(r);
    const route = own(table.routes, alias);
    if (route === undefined) return refuseUnknown(r, alias, table);
    if (route) return send(r, alias, route);
    if (!(table.held || []).includes(alias)) {
        return refuse(r, 503, 'model_unavailable', `The model '${alias}' is not running now. Try again shortly.`);
    }
    r.variables.hearth_alias = encodeURIComponent(alias);
    r.internalRedirect('@hold');
}

// After a hold. The body is still cut around its "model".
function resume(r) {
    const alias = decodeURIComponent(r.variables.hearth_alias), route = own(readTable(r).routes, alias);
    if (route) send(r, alias, route);
    else r.internalRedirect('@not_back');
}

function refuseHazard(r, path) {
    const message = `A request to ${path} can crash this model's version of SGLang. It needs a later one.`;
    refuse(r, 400, 'route_not_supported', message);
}

function send(r, alias, route) {
    const isAdapter = (route.adapters || []).includes(alias), path = r.variables.hearth_path;
    if (isAdapter && !(route.adapter_paths || []).includes(path)) {
        const message = `'${alias}' is a LoRA adapter, which SGLang ignores on ${path}. Use /v1/chat/completions.`;
        return refuse(r, 400, 'adapter_not_supported', message);
    }
    if ((route.refused || []).includes(path)) return refuseHazard(r, path);
    aimAt(r, route);
    r.variables.hearth_release = route.release;
    r.variables.hearth_model = JSON.stringify(isAdapter ? `${route.served_name}:${alias}` : route.served_name);
    r.internalRedirect('@engine');
}

// SGLang's own routes, as they are.
function service(r) {
    const route = own((readTable(r) || {engines: {}}).engines, r.variables.hearth_service);
    if (!route) return refuse(r, 503, 'service_unavailable', 'No service of that name is running.');
    const path = r.variables.hearth_own_path;
    if ((route.refused || []).includes(path)) return refuseHazard(r, path);
    aimAt(r, route);
    r.variables.hearth_release = route.release;
    r.internalRedirect('@service');
}

function models(r) {
    const table = readTable(r);
    if (!table) return refuseUnrouted(r);
    function card(id) {
        const window = (table.routes[id] && table.routes[id].context_length) || null;
        return {id, object: 'model', created: 0, owned_by: 'hearth', max_model_len: window, context_length: window};
    }
    const alias = r.uri.slice('/v1/models/'.length);
    const data = Object.keys(table.routes).sort().map(card);
    if (!alias) return r.return(200, JSON.stringify({object: 'list', data}));
    if (own(table.routes, alias) === undefined) return refuseUnknown(r, alias, table);
    r.return(200, JSON.stringify(card(alias)));
}

// An engine that is too busy to answer in time (504) is alive: taking it out would overload the others.
function health(r) {
    const table = readTable(r) || {routes: {}};
    const alias = r.uri.slice('/health/'.length);
    if (isOut(r, alias)) return refuse(r, 503, 'out_of_service', 'This host is out of service. Use another.');
    const routes = (alias ? [own(table.routes, alias)] : Object.values(table.routes)).filter(Boolean);
    function probe(index) {
        if (index === routes.length) return refuse(r, 503, 'model_unavailable', 'No engine is serving this.');
        aimAt(r, routes[index]);
        r.subrequest('/_hearth/probe', {method: 'GET'}, function (reply) {
            if (reply.status === 200 || reply.status === 504) r.return(200, '{"status":"ok"}');
            else probe(index + 1);
        });
    }
    probe(0);
}

function label(value) {
    return JSON.stringify(value);  // names hold no control characters, so both formats escape alike
}

function hostMetrics(r) {
    const table = readTable(r) || {routes: {}, engines: {}};
    const lines = ['# HELP hearth_alias_routed Whether the alias has an owner.', '# TYPE hearth_alias_routed gauge'];
    Object.keys(table.routes).forEach(function (alias) {
        lines.push(`hearth_alias_routed{alias=${label(alias)}} ${table.routes[alias] ? 1 : 0}`);
    });
    lines.push('# HELP hearth_release_info The release of each service.', '# TYPE hearth_release_info gauge');
    Object.keys(table.engines).forEach(function (name) {
        lines.push(`hearth_release_info{service=${label(name)},release=${label(table.engines[name].release)}} 1`);
    });
    lines.push('# HELP hearth_out_of_service Whether maintenance has taken the host out of service.');
    lines.push('# TYPE hearth_out_of_service gauge', `hearth_out_of_service ${isOutOfService(r) ? 1 : 0}`);
    r.headersOut['Content-Type'] = 'text/plain; version=0.0.4; charset=utf-8';
    r.return(200, readIfThere(r.variables.hearth_metrics) + readIfThere(r.variables.hearth_cards) + lines.join('\n') + '\n');
}

function engineMetrics(r) {
    const route = own((readTable(r) || {engines: {}}).engines, r.uri.slice('/metrics/'.length));
    if (!route) return refuse(r, 503, 'service_unavailable', 'No service of that name is running.');
    aimAt(r, route);
    r.internalRedirect('@metrics');
}

// Prometheus's HTTP service discovery: the host, and each service.
function targets(r) {
    const here = [r.headersIn['Host']];
    const services = Object.keys((readTable(r) || {engines: {}}).engines).map(function (service) {
        return {targets: here, labels: {service, __metrics_path__: `/metrics/${service}`}};
    });
    r.return(200, JSON.stringify([{targets: here, labels: {}}].concat(services)));
}

export default {
    caller, welcome, admin, large, infer, resume, service, models, health, hostMetrics, engineMetrics, targets,
};
