// Written by hearth.sglang. Changes are undone by the next run.
// What the metrics port says of the host.
import scan from 'body.js';
import counts from 'counts.js';
import state from 'state.js';

function label(value) {
    return JSON.stringify(value);  // names hold no control characters, so both formats escape alike
}

function family(name, type, help, lines) {
    return [`# HELP ${name} ${help}`, `# TYPE ${name} ${type}`].concat(lines).join('\n') + '\n';
}

function gauge(name, help, samples) {
    return family(name, 'gauge', help, samples.map(sample => name + sample));
}

function gauges(r) {
    const table = state.readTable(r) || {routes: {}, engines: {}};
    const routed = Object.keys(table.routes).map(alias => `{alias=${label(alias)}} ${table.routes[alias] ? 1 : 0}`);
    const releases = Object.keys(table.engines).map(function (name) {
        return `{service=${label(name)},release=${label(table.engines[name].release)}} 1`;
    });
    const out = state.isOutOfService(r) ? ' 1' : ' 0';
    return [
        state.readIfThere(r.variables.hearth_metrics),
        state.readIfThere(r.variables.hearth_cards),
        gauge('hearth_alias_routed', 'Whether the alias has an owner.', routed),
        gauge('hearth_release_info', 'The release of each service.', releases),
        gauge('hearth_out_of_service', 'Whether maintenance has taken the host out of service.', [out]),
    ].join('');
}

// Hundreds of callers take a while to add up, so it is done in turns with the worker's streams.
function host(r) {
    const folders = counts.folders(r), families = counts.families(), lines = families.map(() => []);
    function addOneCaller() {
        if (folders.length === 0) return false;
        counts.samples(folders.pop()).forEach(function (line) {
            lines[families.findIndex(each => line.startsWith(each.name))].push(line);
        });
        return true;
    }
    scan.inTurns({began: Date.now()}, addOneCaller, function () {
        const texts = families.map((each, place) => family(each.name, each.type, each.help, lines[place]));
        r.headersOut['Content-Type'] = 'text/plain; version=0.0.4; charset=utf-8';
        r.return(200, gauges(r) + texts.join(''));
    });
}

// Prometheus's HTTP service discovery: the host, and each service.
function targets(r) {
    const here = [r.headersIn['Host']];
    const services = Object.keys((state.readTable(r) || {engines: {}}).engines).map(function (service) {
        return {targets: here, labels: {service, __metrics_path__: `/metrics/${service}`}};
    });
    r.return(200, JSON.stringify([{targets: here, labels: {}}].concat(services)));
}

export default {host, targets};
