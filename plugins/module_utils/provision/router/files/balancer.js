// Written by hearth.sglang. Changes are undone by the next run.
// nginx chooses a host's socket. This only looks up whether the prober lets the request through to that host.
import fs from 'fs';

// The host behind the socket that the request came in on, or an empty address if it is to be passed over.
function hostAddress(r) {
    const table = JSON.parse(fs.readFileSync(r.variables.hearth_table, 'utf8'));
    const id = /host-(\w+)\.sock$/.exec(r.variables.server_addr)[1];
    const choices = table.choices[decodeURIComponent(r.headersIn['X-Alias'])];
    if (!choices || !choices[r.headersIn['X-Hearth-Balancer']].includes(id)) return '';
    const host = table.hosts[id];
    r.variables.hearth_host = encodeURI(host.name);
    r.variables.hearth_host_certified = host.certified_name;
    return host.url;
}

export default {hostAddress};
