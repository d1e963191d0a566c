// Written by hearth.sglang. Changes are undone by the next run.
// Gives every request of one conversation the same hash, so that all of them reach the cache that has its history.
import crypto from 'crypto';
import scan from 'body.js';

// The first is a balancer's own hash, which a host takes as it would any other.
const SESSION_HEADERS = [
    'X-Hearth-Conversation', 'X-Session-Id', 'Session-Id', 'X-Session-Affinity', 'X-Conversation-Id',
    'X-Claude-Code-Session-Id', 'X-OpenWebUI-Chat-Id', 'X-SMG-Routing-Key',
];
const WITH_HISTORY = /\/(chat\/completions|responses|messages)$/;
const HISTORY_KEYS = ['"messages"', '"input"'];
const OPENING_ROLES = ['system', 'developer', 'user'];
const FURTHEST_HISTORY = 2097152, LONGEST_OPENING = 524288;  // bytes
const MOST_MESSAGES = 256;  // of an opening, since njs frees none that it has parsed
const SLICE = 16384;
const QUOTE = 34, COMMA = 44, COLON = 58, BACKSLASH = 92;
const OPEN_ARRAY = 91, CLOSE_ARRAY = 93, OPEN_OBJECT = 123, CLOSE_OBJECT = 125;

function parse(bytes) {
    try {
        return JSON.parse(bytes.toString());
    } catch (error) {
        return null;
    }
}

// Between turns, clients rewrite how a text is wrapped, and move their cache marks. So only what is said counts.
function addMessage(walk, message) {
    const parts = Array.isArray(message.content) ? message.content : [{text: message.content}];
    parts.forEach(part => walk.hash.update(JSON.stringify(part && (part.text || part.image_url || part.source)) || ''));
    walk.hasText = true;
    if (message.role === 'user') walk.hasQuestion = true;
}

// The opening is all that comes before the first answer to a question. A greeting may come before that question.
function addItem(walk, bytes) {
    const item = parse(bytes) || {};
    if (OPENING_ROLES.includes(item.role)) addMessage(walk, item);
    else walk.isOver = walk.hasQuestion;
    if (++walk.items === MOST_MESSAGES) walk.isOver = true;
}

function isHistoryKey(body, start, end) {
    return (end - start === 10 || end - start === 7) && HISTORY_KEYS.includes(body.toString('utf8', start, end));
}

// Moves on by one slice. As in body.js, what runs for each byte uses `var` and makes no object.
function step(body, walk) {
    var at = walk.at, stop = Math.min(walk.end, at + SLICE), seen = body.subarray(0, stop), from = at, byte, back;
    while (at < stop && !walk.isOver) {
        if (walk.inString) {
            byte = seen.indexOf(QUOTE, at);
            at = byte < 0 ? stop : byte;
            for (back = at; back > from && body[back - 1] === BACKSLASH;) back--;
            if ((at - back) & 1) at++;
            else if (at < stop) walk.inString = false, walk.closed = ++at;
            continue;
        }
        byte = body[at++];
        if (byte === QUOTE) {
            walk.inString = true;
            walk.opened = at - 1;
        } else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
            if (++walk.depth === 3 && walk.inHistory) walk.item = at - 1;
        } else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) {
            if (--walk.depth === 2 && walk.inHistory) addItem(walk, body.subarray(walk.item, at));
        } else if (byte === COLON && walk.depth === 1 && isHistoryKey(body, walk.opened, walk.closed)) {
            walk.inHistory = true;
            walk.item = walk.value = at;
            walk.end = Math.min(body.length, at + LONGEST_OPENING);
        }
        if (walk.inHistory && (walk.depth === 0 || (walk.depth === 1 && byte === COMMA))) {
            walk.isOver = true;
            if (walk.item === walk.value) addMessage(walk, {content: parse(body.subarray(walk.value, at - 1))});
        }
    }
    walk.at = at;
}

function hashOpening(body, done) {
    const walk = {
        at: 0, end: Math.min(body.length, FURTHEST_HISTORY), depth: 0, inString: false, opened: 0, closed: 0,
        inHistory: false, value: 0, item: 0, items: 0, hasText: false, hasQuestion: false, isOver: false,
        hash: crypto.createHash('md5'),
    };
    const more = () => (step(body, walk), walk.at < walk.end && !walk.isOver);
    scan.inTurns({began: Date.now()}, more, function () {
        if (walk.inHistory && !walk.isOver && !walk.hasQuestion) {  // too long to parse, as with a picture
            walk.hash.update(body.subarray(walk.item, walk.end));
            walk.hasText = true;
        }
        done(walk.hasText ? walk.hash.digest('hex') : '');
    });
}

// Calls done(hash), which is empty for a request that is no part of a conversation.
function identify(r, body, done) {
    const session = SESSION_HEADERS.map(name => r.headersIn[name]).find(Boolean);
    if (session) return done(crypto.createHash('md5').update(session).digest('hex'));
    if (!WITH_HISTORY.test(r.variables.hearth_path)) return done('');
    hashOpening(body, done);
}

export default {identify};
