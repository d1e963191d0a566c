// Written by hearth.sglang. Changes are undone by the next run.
// Whether the engines answer: for any load balancer at /health, and in full for our own.
import callers from 'callers.js';
import errors from 'errors.js';
import state from 'state.js';

// Calls done(states), with "ready", "slow" or "dead" for each route. The engines are asked at the same time.
function probe(r, routes, done) {
    const found = {}, engines = {};
    routes.forEach(route => engines[route.port] = route);
    const ports = Object.keys(engines);
    if (ports.length === 0) return done([]);
    ports.forEach(function (port) {
        const args = engines[port].key ? `Bearer ${engines[port].key}` : '';
        r.subrequest(`/_hearth/probe/${port}`, {method: 'GET', args}, function (reply) {
            found[port] = {200: 'ready', 504: 'slow'}[reply.status] || 'dead';
            if (Object.keys(found).length === ports.length) done(routes.map(route => found[route.port]));
        });
    });
}

// An engine that is too busy to answer in time is alive: taking it out would overload the others.
function check(r) {
    if (state.isOut(r)) return errors.refuseOutOfService(r);
    const table = state.readTable(r) || {routes: {}}, alias = r.uri.slice('/health/'.length);
    const routes = (alias ? [state.own(table.routes, alias)] : Object.values(table.routes)).filter(Boolean);
    function answer(isUp) {
        if (isUp) r.return(200, '{"status":"ok"}');
        else errors.refuse(r, 503, 'model_unavailable', 'No engine is serving this.');
    }
    if (table.hosts) return answer(routes.length > 0);  // a balancer's prober has asked already
    probe(r, routes, states => answer(states.some(each => each !== 'dead')));
}

// Each alias with its state, which is "away" while it has no engine or the host is out of service.
function aliases(r) {
    if (!callers.isProber(r)) return errors.refuse(r, 401, 'invalid_api_key', 'This route is for a balancer.');
    const routes = (state.readTable(r) || {routes: {}}).routes, isOut = state.isOut(r);
    const names = Object.keys(routes), routed = names.filter(alias => routes[alias] && !isOut);
    probe(r, routed.map(alias => routes[alias]), function (states) {
        const found = Object.create(null);
        names.forEach(function (alias) {
            const window = (routes[alias] || {}).context_length || null;
            found[alias] = {state: states[routed.indexOf(alias)] || 'away', context_length: window};
        });
        r.return(200, JSON.stringify(found));
    });
}

export default {check, aliases};
