// Written by hearth.sglang. Changes are undone by the next run.
// Finds a body's top-level "model" without parsing it: JavaScript would round numbers and reorder keys.
//
// njs frees nothing until a request ends, and allocates for every `let` or `const` that it passes, so whatever runs
// for each byte, string or key uses `var` and makes no object.

const SPACE = 32, QUOTE = 34, COLON = 58, BACKSLASH = 92;
const OPEN_ARRAY = 91, CLOSE_ARRAY = 93, OPEN_OBJECT = 123, CLOSE_OBJECT = 125;
const MODEL = [109, 111, 100, 101, 108];
const LONGEST_KEY = 32;  // "model" with every letter escaped
const SIGNS = ['del"', 'u006'];  // however that key is spelled, it has one of these
const SLICE = 16384;  // bytes of one step
const TURN_MS = 4;  // then other callers' streams get the worker
const IDLE = 0, AFTER_KEY = 1, AFTER_COLON = 2;

function spellsModel(body, at, end) {
    var letter, digit;
    for (letter = 0; letter < MODEL.length; letter++) {
        if (body[at] !== BACKSLASH) {
            if (body[at++] !== MODEL[letter]) return false;
            continue;
        }
        digit = MODEL[letter] & 15;
        if (body[at + 1] !== 117 || body[at + 2] !== 48 || body[at + 3] !== 48 || body[at + 4] !== 54) return false;
        if ((body[at + 5] | 32) !== digit + (digit < 10 ? 48 : 87)) return false;
        at += 6;
    }
    return at === end;
}

function walker(at, inString, depth) {
    return {at, depth, opened: inString ? 0 : -1, phase: IDLE, keys: 0, start: -1, end: -1, stray: false};
}

// Moves a walker on by one slice. It never rests on an escaped byte, so no look back goes beyond the slice.
function step(body, walk) {
    var from = walk.at, at = from, depth = walk.depth, opened = walk.opened, phase = walk.phase, byte, back;
    var stop = Math.min(body.length, from + SLICE), seen = body.subarray(0, stop);
    while (at < stop) {
        if (opened >= 0) {
            byte = seen.indexOf(QUOTE, at);
            at = byte < 0 ? stop : byte;
            for (back = at; back > from && body[back - 1] === BACKSLASH;) back--;
            if ((at - back) & 1) {
                at++;
            } else if (at < stop) {
                at++;
                if (depth === 1 && phase === AFTER_COLON) {
                    walk.start = opened;
                    walk.end = at;
                }
                phase = depth === 1 && at - opened > 6 && spellsModel(body, opened + 1, at - 1) ? AFTER_KEY : IDLE;
                opened = -1;
            }
            continue;
        }
        byte = body[at++];
        if (byte <= SPACE) continue;
        if (depth < 1 && byte !== OPEN_OBJECT) walk.stray = true;
        if (byte === QUOTE) {
            opened = at - 1;
        } else if (byte === COLON && phase === AFTER_KEY) {
            phase = AFTER_COLON;
            walk.keys++;
        } else {
            phase = IDLE;
            if (byte < OPEN_ARRAY) continue;
            if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) depth++;
            else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) depth--;
            else if (byte === BACKSLASH) at++;
        }
    }
    walk.at = at;
    walk.depth = depth;
    walk.opened = opened;
    walk.phase = phase;
}

// Calls `more` until it returns false, and then `done`.
function inTurns(clock, more, done) {
    while (more()) {
        if (Math.abs(Date.now() - clock.began) < TURN_MS) continue;
        return setTimeout(function () {
            clock.began = Date.now();
            inTurns(clock, more, done);
        }, 1);
    }
    done();
}

// The stretch that is most worth leaping over, of those in which no key can be "model". Searching an array of 32-bit
// words is the one fast search that njs has, so each slice is copied into one at all four alignments.
function findGap(body, clock, done) {
    if (body.length < 4 * SLICE) return done(null);
    const words = new Uint32Array(SLICE / 4), bytes = Buffer.from(words.buffer);
    const signs = SIGNS.map(sign => Buffer.from(sign).copy(bytes) && words[0]);  // write() crashes njs 0.7.9
    let at = 0, since = 0, best = null, most = 0;
    const hasSign = function () {
        for (var shift = 0; shift < 4; shift++) {
            body.copy(bytes, 0, at + shift, at + shift + SLICE);
            if (words.indexOf(signs[0]) >= 0 || words.indexOf(signs[1]) >= 0) return true;
        }
        return false;
    };
    inTurns(clock, function () {
        var isLast = at + SLICE + 4 > body.length, saved;
        if (isLast || hasSign()) {
            saved = at - since - 2 * (body.length - at);  // what follows is walked three times
            if (saved > most) {
                most = saved;
                best = {from: since + LONGEST_KEY, to: at - 2 * LONGEST_KEY};
            }
            since = at + SLICE;
        }
        at += SLICE;
        return !isLast;
    }, () => done(best));
}

// A walker for the far side of a gap. JSON ends outside any string and at depth 0, which tells how it must set out.
function landAt(body, at, clock, done) {
    while (body[at] === BACKSLASH) at++;
    const tryOut = function (inString, then) {
        const walk = walker(at + 1, inString, 0);
        inTurns(clock, () => (step(body, walk), walk.at < body.length), function () {
            then(walker(at + 1, inString, -walk.depth), walk.opened < 0);
        });
    };
    tryOut(false, (landed, fits) => fits ? done(landed) : tryOut(true, done));
}

function problemOf(walk) {
    if (walk.keys > 1) return "The body has more than one 'model'.";
    if (walk.stray) return 'The body must be one JSON object, not compressed.';
    if (walk.depth !== 0 || walk.opened >= 0) return 'The body is not complete JSON.';
    return walk.start < 0 ? "The body needs 'model', a string. GET /v1/models lists them." : null;
}

// Calls done(problem, start, end), where start and end enclose the value with its quotes. The answer is exact for any
// valid JSON. A mistake within the gap is left for the engine to refuse.
function findModel(body, done) {
    const clock = {began: Date.now()}, walk = walker(0, false, 0);
    const walkOn = function (gap, landed) {
        inTurns(clock, function () {
            step(body, walk);
            if (gap && gap.from <= walk.at && walk.at < landed.at && walk.phase === IDLE) {
                walk.at = landed.at;
                walk.depth = landed.depth;
                walk.opened = landed.opened;
            }
            return walk.at < body.length && walk.keys < 2 && !walk.stray;
        }, () => done(problemOf(walk), walk.start, walk.end));
    };
    findGap(body, clock, gap => gap ? landAt(body, gap.to, clock, landed => walkOn(gap, landed)) : walkOn(null));
}

export default {findModel, inTurns};
