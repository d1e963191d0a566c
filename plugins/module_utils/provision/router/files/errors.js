// Written by hearth.sglang. Changes are undone by the next run.
// The router's own errors, in the shape that the route's clients read: Anthropic's or OpenAI's.

function anthropicType(status) {
    const types = {
        401: 'authentication_error', 403: 'permission_error', 404: 'not_found_error', 413: 'request_too_large',
        429: 'rate_limit_error', 503: 'overloaded_error', 504: 'timeout_error',
    };
    return types[status] || (status < 500 ? 'invalid_request_error' : 'api_error');
}

function openaiType(status) {
    if (status === 429) return 'rate_limit_error';
    return status < 500 ? 'invalid_request_error' : 'server_error';
}

function bodyOf(r, status, code, message) {
    if (`${r.variables.hearth_path || r.uri}/`.startsWith('/v1/messages/')) {
        return JSON.stringify({type: 'error', error: {type: anthropicType(status), message, code}});
    }
    return JSON.stringify({error: {message, type: openaiType(status), param: null, code}});
}

function refuse(r, status, code, message) {
    r.return(status, bodyOf(r, status, code, message));
}

function refuseOutOfService(r) {
    refuse(r, 503, 'out_of_service', 'This host is out of service. Use another.');
}

// For a refusal that the configuration makes. It sets $hearth_problem to "STATUS CODE MESSAGE".
function refusal(r) {
    const words = r.variables.hearth_problem.split(' ');
    return bodyOf(r, Number(words[0]), words[1], words.slice(2).join(' '));
}

export default {refuse, refuseOutOfService, refusal};
