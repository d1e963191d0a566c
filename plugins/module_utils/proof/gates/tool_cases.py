"""The built-in tool-call cases, in the same form as a user's own."""

from __future__ import annotations

from typing import Any

from ..client.values import record


def tool(called: str, description: str, /, **fields: Any) -> dict[str, Any]:
    return {"name": called, "description": description, "parameters": record(**fields)}


def call(offered: dict[str, Any], /, **arguments: Any) -> dict[str, Any]:
    return {"name": offered["name"], "arguments": arguments}


def _case(name: str, prompt: str, tools: list[dict[str, Any]], *calls: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"name": name, "prompt": prompt, "tools": tools, "calls": list(calls), **more}


_CITY = {"type": "string", "description": "The city's name alone, as the user wrote it."}
_WORDS = {"type": "array", "items": {"type": "string"}}

WEATHER = tool("get_weather", "Get the current weather in a city.", city=_CITY)
BOOKING = tool("find_booking", "Find a guest's hotel booking.", name="string")
_TIME = tool("get_time", "Get the current time in a city.", city=_CITY)
_ADD = tool("add_numbers", "Add two numbers.", a="integer", b="integer")
_THERMOSTAT = tool(
    "set_thermostat",
    "Set the thermostat.",
    degrees="number",
    mode={"type": "string", "enum": ["cool", "heat"]},
    quiet="boolean",
)
_PARCEL = tool("track_parcel", "Track a parcel by its number.", parcel="string")
_EVENT = tool(
    "create_event", "Create an event.", title="string", guests=_WORDS, place=record(city=_CITY, floor="integer")
)
_POLICY = tool(
    "set_policy",
    "Set the retry policy.",
    retries={"oneOf": [{"type": "integer"}, {"type": "string", "enum": ["forever"]}]},
    hosts={"oneOf": [_WORDS, {"type": "string", "enum": ["all"]}]},
)
_NOTE = tool("save_note", "Save a note.", text="string")
_FROM_MCP = {**WEATHER, "name": "maps-mcp__get-weather"}
_ALARMS = tool("list_alarms", "List the user's alarms.")
_LINE = 'Zo\u00eb said "yes" in \u6771\u4eac & left'
_INSERT = tool("insert_lines", "Insert lines into the open file, exactly as given.", lines="string")
_CODE = '    if size < 3 && ready:\n        print("a\\tb")\n\n    return size'
_SETTINGS = '{"debug": true, "ports": [80, 443]}'
ROOM_QUESTION, ROOM_RESULT, ROOM = "Find Alice's booking and tell me the room number.", '{"room": 417}', "417"

ACROSS_TURNS = "ids-across-turns"
CASES = [
    _case("auto", "What is the weather in Paris?", [WEATHER], call(WEATHER, city="Paris")),
    _case("auto-among-several", "What is the time in Tokyo?", [WEATHER, _TIME, _ADD], call(_TIME, city="Tokyo")),
    # Under automatic choice a model would answer these three otherwise, so a server that ignores tool_choice fails.
    _case("required", "Hello, I live in Oslo.", [WEATHER], call(WEATHER, city="Oslo"), choice="required"),
    _case("named", "What is the weather in Lima?", [WEATHER, _TIME], call(_TIME, city="Lima"), choice="get_time"),
    _case(
        "choice-none",
        "Get the weather in Oslo if you can call a tool. If not, answer only this: What is the capital of Italy?",
        [WEATHER],
        answer="Rome",
        choice="none",
    ),
    _case("no-call-due", "What is the capital of Japan?", [WEATHER, _ADD], answer="Tokyo"),
    _case(
        "parallel-same-tool",
        "Get the weather in Cairo and the weather in Dublin. Make both calls now, in one turn.",
        [WEATHER],
        call(WEATHER, city="Cairo"),
        call(WEATHER, city="Dublin"),
    ),
    _case(
        "parallel-two-tools",
        "Get the weather in Madrid and the time in Sydney. Make both calls now, in one turn.",
        [WEATHER, _TIME],
        call(WEATHER, city="Madrid"),
        call(_TIME, city="Sydney"),
    ),
    _case("integers", "Add 1738 and 2594 with the tool.", [_ADD], call(_ADD, a=1738, b=2594)),
    _case(
        "mixed-types",
        "Set the thermostat to 21.5 degrees in heat mode, with quiet set to true.",
        [_THERMOSTAT],
        call(_THERMOSTAT, degrees=21.5, mode="heat", quiet=True),
    ),
    _case("digits-stay-text", "Track parcel 40719582.", [_PARCEL], call(_PARCEL, parcel="40719582")),
    _case(
        "nested",
        'Create an event titled "Launch" in Berlin on floor 4, with the guests Ann and Bob.',
        [_EVENT],
        call(_EVENT, title="Launch", guests=["Ann", "Bob"], place={"city": "Berlin", "floor": 4}),
    ),
    _case(
        "composed-schema",
        "Set the policy to 3 retries for the hosts alpha and beta.",
        [_POLICY],
        call(_POLICY, retries=3, hosts=["alpha", "beta"]),
    ),
    _case("escapes", f"Save the next line as a note, exactly as written:\n{_LINE}", [_NOTE], call(_NOTE, text=_LINE)),
    _case("hyphens-in-name", "What is the weather in Geneva?", [_FROM_MCP], call(_FROM_MCP, city="Geneva")),
    _case("no-arguments", "List my alarms.", [_ALARMS], call(_ALARMS)),
    _case("tool-result", ROOM_QUESTION, [BOOKING], call(BOOKING, name="Alice"), result=ROOM_RESULT, answer=ROOM),
    _case(
        "tool-error",
        "Find Oscar's booking. If that fails, do not try again; tell me the error code.",
        [BOOKING],
        call(BOOKING, name="Oscar"),
        result='{"error": "the booking system is closed", "code": 731}',
        answer="731",
    ),
    _case(ACROSS_TURNS, "What is the weather in Vienna?", [WEATHER], call(WEATHER, city="Vienna")),
    _case(
        "thinking-on",
        ROOM_QUESTION,
        [WEATHER, BOOKING],
        call(BOOKING, name="Alice"),
        result=ROOM_RESULT,
        answer=ROOM,
        thinking=True,
    ),
    _case("thinking-off", "What is the weather in Lisbon?", [WEATHER], call(WEATHER, city="Lisbon"), thinking=False),
    _case(
        "indented-lines",
        "Insert the lines of this block. Copy them exactly, with the four spaces that begin the first line.\n"
        f"```\n{_CODE}\n```",
        [_INSERT],
        call(_INSERT, lines=_CODE),
        lines=True,
        system="You are a coding agent. You change files only with your tools.",
    ),
    _case(
        "json-stays-text",
        f"Save the next line as a note, exactly as written:\n{_SETTINGS}",
        [_NOTE],
        call(_NOTE, text=_SETTINGS),
        lines=True,
    ),
    _case(
        "result-in-parts",
        ROOM_QUESTION,
        [BOOKING],
        call(BOOKING, name="Alice"),
        result=ROOM_RESULT,
        answer=ROOM,
        parts=True,
    ),
]
NAMES = [case["name"] for case in CASES]
