// Written by hearth.sglang. Changes are undone by the next run.
import scan from 'body.js';
import callers from 'callers.js';
import conversation from 'conversation.js';
import errors from 'errors.js';
import state from 'state.js';

const LARGE_BODY = 1048576;
const LONGEST_ALIAS = 4096;
// A client that sends no name is no browser.
const LOOPBACK_NAME = /^(|([a-z0-9_-]+\.)*localhost|127(\.[0-9]{1,3}){3}|\[::1\])$/;
const own = state.own, readTable = state.readTable, refuse = errors.refuse;

function refuseUnrouted(r) {
    refuse(r, 503, 'no_routes', 'This host is not serving yet. Try again shortly.');
}

function aliasesOf(r, table) {
    return callers.usable(r, Object.keys(table.routes)).sort();
}

function refuseUnknown(r, alias, table) {
    const known = aliasesOf(r, table).join(', ') || 'none';
    const message = `The model '${alias}' does not exist, or is not open to this key. Models here: ${known}.`;
    refuse(r, 404, 'model_not_found', message);
}

// With no keys, any web page that a browser on this host shows could call the router: by a name of the page's own that
// resolves to loopback, or by posting there directly. Empty, also after any exception, means refused.
function welcome(r) {
    if (r.remoteAddress === 'unix:') return 'yes';  // an upload that comes in again from the spool
    const origin = r.headersIn['Origin'], itself = `${r.variables.scheme}://${r.headersIn['Host']}`;
    const isFriend = origin === undefined || origin === itself || r.variables.hearth_origin;
    return (isFriend && LOOPBACK_NAME.test(r.variables.host || '')) || callers.needsKey(r) ? 'yes' : '';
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
            if (body.length > LARGE_BODY) setTimeout(() => dispatch(r, alias, body), 1);
            else dispatch(r, alias, body);
        });
    });
}

// The table is read last, so that a slow upload goes to the engine that owns the alias when it ends.
// It is read again after the search for the conversation, which only a choice of hosts or replicas needs.
function dispatch(r, alias, unsearched) {
    const table = readTable(r);
    if (!table) return refuseUnrouted(r);
    if (!aliasesOf(r, table).includes(alias)) return refuseUnknown(r, alias, table);
    r.variables.hearth_alias = encodeURIComponent(alias);
    const route = table.routes[alias];
    if (unsearched && (table.hosts || !route || route.replicas)) {
        return conversation.identify(r, unsearched, function (hash) {
            r.variables.hearth_conversation = hash;
            dispatch(r, alias, null);
        });
    }
    if (table.hosts) return r.internalRedirect('@hosts');
    // A balancer takes a refused request to another host. It says "first" while it has others that are ready.
    const round = r.headersIn['X-Hearth-Balancer'];
    if (round && state.isOut(r)) return errors.refuseOutOfService(r);
    if (route) return send(r, alias, route);
    if (round === 'first' || !(table.held || []).includes(alias)) {
        return refuse(r, 503, 'model_unavailable', `The model '${alias}' is not running now. Try again shortly.`);
    }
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
    if ((route.closed || []).includes(path)) {
        const message = `${path} is closed for '${alias}', since its gate is skipped. Use /v1/chat/completions.`;
        return refuse(r, 400, 'route_not_proven', message);
    }
    aimAt(r, route);
    r.variables.hearth_release = route.release;
    r.variables.hearth_model = JSON.stringify(isAdapter ? `${route.served_name}:${alias}` : route.served_name);
    r.variables.hearth_labels = callers.labels(r);
    if (route.replicas && r.variables.hearth_conversation) {
        r.variables.hearth_replica = parseInt(r.variables.hearth_conversation.slice(0, 8), 16) % route.replicas;
    }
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
    const data = aliasesOf(r, table).map(card);
    if (!alias) return r.return(200, JSON.stringify({object: 'list', data}));
    if (!aliasesOf(r, table).includes(alias)) return refuseUnknown(r, alias, table);
    r.return(200, JSON.stringify(card(alias)));
}

function engineMetrics(r) {
    const route = own((readTable(r) || {engines: {}}).engines, r.uri.slice('/metrics/'.length));
    if (!route) return refuse(r, 503, 'service_unavailable', 'No service of that name is running.');
    aimAt(r, route);
    r.internalRedirect('@metrics');
}

export default {welcome, large, infer, resume, service, models, engineMetrics};
