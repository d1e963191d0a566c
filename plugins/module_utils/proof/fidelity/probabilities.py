"""Whether a chat model still gives the same tokens the same probabilities."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import chain

from ...model.fidelity import Fingerprint, Origin, Reference, Sample, Wording
from ...sglang import scoring
from ..client.fault import Fault, NotApplicable
from ..client.session import Case, Session
from . import prompts, shift, wording
from .comparing import CANARY, Comparison
from .scorer import Scorer, halfway
from .shift import Shift
from .words import PLACES, figure

_SUSPECTS = {
    "prefill": scoring.WEIGHTS,
    "cached": scoring.KV_CACHE,
    "long": scoring.POSITIONS,
    "decode": scoring.KV_CACHE,
}


class Asked(Enum):
    """What the inventory asks for, beside an earlier release."""

    SAME = auto()
    OTHER_PRECISION = auto()
    OTHER_MODEL = auto()


def counterpart(reference: Reference, origin: Origin) -> tuple[Fingerprint, Asked]:
    """The first release at this precision, or else the first of all, so that steps down cannot add up."""
    fingerprints = reference["fingerprints"]
    same_model = [each for each in fingerprints if each["origin"]["model"] == origin["model"]]
    for each in same_model:
        if each["origin"]["precision"] == origin["precision"]:
            return each, Asked.SAME
    first = fingerprints[0]
    is_an_edition = _same_shape(first["origin"], origin) and first["origin"]["quantization"] != origin["quantization"]
    return first, Asked.OTHER_PRECISION if same_model or is_an_edition else Asked.OTHER_MODEL


def _same_shape(one: Origin, other: Origin) -> bool:
    return bool(one["shape"]) and one["shape"] == other["shape"]


def _joined(rows: Iterable[Sequence[float]]) -> list[float]:
    return list(chain.from_iterable(rows))


class Scores:
    """What the server under test gives one sample. Each path is asked once, when it is first needed."""

    def __init__(self, scorer: Scorer, sample: Sample) -> None:
        self._scorer = scorer
        self.sample = sample

    @cached_property
    def prefill(self) -> list[list[float]]:
        return self._scorer.prefill(self.sample)

    @cached_property
    def long(self) -> list[float]:
        return self._scorer.long(self.sample)

    def cached_against(self, prefill: list[list[float]]) -> Shift:
        halves = [figures[halfway(figures) :] for figures in prefill]
        return shift.between(_joined(halves), _joined(self._scorer.cached(self.sample)))

    def against(self, fingerprint: Fingerprint, place: str) -> Shift:
        if place == "prefill":
            return shift.between(_joined(fingerprint["prefill"]), _joined(self.prefill))
        if place == "cached":
            return self.cached_against(fingerprint["prefill"])
        if not fingerprint["long"]:
            raise NotApplicable("the reference has no long prompt")
        if not self.long:
            raise NotApplicable("the reference's long prompt does not fit")
        return shift.between(fingerprint["long"], self.long)


def _exceeds(case: Case, found: Shift, most: float) -> bool:
    case.expected, case.got = f"a shift of at most {figure(most)}", f"{figure(found.size)} over {found.tokens} tokens"
    case.metrics.update(shift=round(found.size, 6), limit=round(most, 6), tokens=found.tokens)
    return found.size > most


class Judge:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.origin = session.target.fidelity.origin
        self.scorer = Scorer(session)
        self.wording = wording.read(self.scorer, self.origin["prompting"])
        drawn = self.scorer.draw()
        self.own = Scores(self.scorer, drawn.sample)
        self.noise = shift.between(_joined(drawn.decoded), _joined(self.own.prefill))
        session.metrics["noise"] = round(self.noise.size, 6)

    def check_decoding(self) -> None:
        with self.session.case("own-decode") as case:
            if _exceeds(case, self.noise, shift.MOST_NOISE):
                cause = f"decoding disagrees with the server's own prefill: check {scoring.KV_CACHE}"
                raise Fault(case.expected, case.got, cause)

    def begin(self, accepted: str = "") -> Reference:
        """A new reference, from this server. The prefix cache has nothing else to be held to."""
        with self.session.case("own-cache") as case:
            found = self.own.cached_against(self.own.prefill)
            most = shift.limit(self.noise.size, "cached", found.tokens, self.session.options["tolerance"])
            if _exceeds(case, found, most):
                cause = f"a cached prefix gives other numbers than a fresh one: check {scoring.KV_CACHE}"
                raise Fault(case.expected, case.got, cause)
        return Reference(
            kind="chat",
            origin=self.origin,
            accepted=accepted,
            sample=self.own.sample,
            wording=self.wording,
            fingerprints=[self._fingerprint(self.own)],
        )

    def _fingerprint(self, scores: Scores) -> Fingerprint:
        return Fingerprint(
            origin=self.origin, noise=self.session.metrics["noise"], prefill=scores.prefill, long=scores.long
        )

    def _shift(self, scores: Scores, fingerprint: Fingerprint, place: str) -> Shift:
        """The earlier release has stopped and cannot score what this one writes, so its own prefill does."""
        return self.noise if place == "decode" else scores.against(fingerprint, place)

    def _limit(self, fingerprint: Fingerprint, place: str, found: Shift, tolerance: float) -> float:
        """The fingerprint's noise is a mean too, and perhaps of fewer tokens."""
        tokens = min(found.tokens, sum(map(len, fingerprint["prefill"])))
        return shift.limit(fingerprint["noise"], place, tokens, tolerance)

    def _measure(self, scores: Scores, fingerprint: Fingerprint, place: str) -> Shift:
        """A shift from the service's own reference, which also goes into the report."""
        found, metrics = self._shift(scores, fingerprint, place), self.session.metrics
        metrics.update({f"shift_{place}": round(found.size, 6), "reference_noise": fingerprint["noise"]})
        if found.size > self._limit(fingerprint, place, found, 0):
            metrics["beyond_noise"] = 1
        return found

    def _shares_tokens(self, reference: Reference) -> bool:
        """Whether its ids mean the same here. An id beyond the vocabulary could crash the engine."""
        return reference["wording"]["plain"] == self.wording["plain"]

    def follow(self, reference: Reference) -> Reference:
        """Compare with the service's reference, and return what the next release is to be held to."""
        fingerprint, asked = counterpart(reference, self.origin)
        scores = Scores(self.scorer, reference["sample"])
        if asked is Asked.OTHER_MODEL:
            self._report_other_model(reference, fingerprint, scores)
            return self.begin()
        comparison = Comparison(self.session, reference)
        self._compare_tokenizer(comparison)
        if not comparison.moved:
            self._compare_numbers(comparison, fingerprint, asked, scores)
        if comparison.is_accepted:
            self._compare_template(comparison)
            return self.begin(comparison.reason or "")
        following = reference.copy()
        if self._shares_tokens(reference):
            following["wording"] = self._compare_template(comparison)
            if asked is Asked.OTHER_PRECISION:
                following["fingerprints"] = [*reference["fingerprints"], self._fingerprint(scores)]
        if comparison.is_accepted:
            following["accepted"] = comparison.reason or ""
        comparison.advise()
        return following

    def _report_other_model(self, reference: Reference, fingerprint: Fingerprint, scores: Scores) -> None:
        """It is held to nothing. But if it could be a copy or a fine-tune, its distance is worth knowing."""
        self.session.not_applicable.update(dict.fromkeys(PLACES, "another model begins a new reference"))
        if _same_shape(fingerprint["origin"], self.origin) and self._shares_tokens(reference):
            self.session.metrics["other_model"] = 1
            self._measure(scores, fingerprint, "prefill")

    def _compare_tokenizer(self, comparison: Comparison) -> None:
        with self.session.case("tokenizer", "the same token ids for the same text") as case:
            case.got = "the same"
            if not self._shares_tokens(comparison.reference):
                self.session.not_applicable.update(dict.fromkeys(PLACES, "the tokenizer has changed"))
                cause = f"the tokenizer has changed: check {scoring.TOKENIZER}"
                comparison.fail(case, comparison.reference["wording"]["plain"], self.wording["plain"], cause)

    def _compare_template(self, comparison: Comparison) -> Wording:
        """Returns the wording that holds from now on."""
        before, remarks = comparison.reference["wording"], self.session.remarks
        with self.session.case("template", "the same token ids for the same messages") as case:
            if not before["chats"].keys() & self.wording["chats"]:
                raise NotApplicable("one of the two engines does not show a chat's token ids")
            changed = wording.differences(before, self.wording)
            case.got = f"others for: {', '.join(changed)}" if changed else "the same"
            if changed and before["prompting"] != self.wording["prompting"]:
                case.expected = "whatever the inventory's template gives"
                remarks.append("The chat template has changed, as the inventory asks.")
            elif list(changed) == [prompts.WITH_TOOLS]:  # the engine writes the tools out, and its versions differ
                case.expected = "the same token ids for messages without tools"
                remarks.append(
                    "Tools are shown to the model otherwise: {} is now {}.".format(*changed[prompts.WITH_TOOLS])
                )
            elif changed:
                old, new = next(iter(changed.values()))
                comparison.fail(case, old, new, f"the chat template has changed: check {scoring.TEMPLATE}")
        is_refused = "template" in comparison.moved and not comparison.reason
        return before if is_refused or not self.wording["chats"] else self.wording

    def _compare_numbers(self, comparison: Comparison, fingerprint: Fingerprint, asked: Asked, scores: Scores) -> None:
        options, whose = self.session.options, fingerprint["origin"]["release"] or "the reference"
        tolerance, bound = options["tolerance"], "the model's noise explains"
        if asked is Asked.OTHER_PRECISION:
            tolerance, bound = tolerance + options["precision_tolerance"], "another precision may cost"
            self.session.metrics["other_precision"] = 1
        for place, where in PLACES.items():
            with self.session.case(place) as case:
                found = self._measure(scores, fingerprint, place)
                if _exceeds(case, found, self._limit(fingerprint, place, found, tolerance)):
                    cause = f"the numbers {where} are further from those of {whose} than {bound}"
                    if "prefill" not in comparison.moved:  # which would explain every other shift
                        cause += f": check {_SUSPECTS[place]}"
                    comparison.fail(case, case.expected, case.got, cause)

    def compare_with_canary(self, canary: Reference) -> None:
        comparison = Comparison(self.session, canary)
        with self.session.case(CANARY) as case:
            fingerprint, asked = counterpart(canary, self.origin)
            if asked is not Asked.SAME:
                raise NotApplicable("the canary has another model or precision")
            if not self._shares_tokens(canary):
                cause = f"the tokenizer is not the canary's: check {scoring.TOKENIZER}"
                comparison.fail(case, canary["wording"]["plain"], self.wording["plain"], cause)
            if canary["wording"]["prompting"] == self.wording["prompting"]:
                for old, new in wording.differences(canary["wording"], self.wording).values():
                    comparison.fail(case, old, new, f"the chat template is not the canary's: check {scoring.TEMPLATE}")
            scores = Scores(self.scorer, canary["sample"])
            for place, where in PLACES.items():
                try:
                    found = self._shift(scores, fingerprint, place)
                except NotApplicable:
                    continue
                if _exceeds(case, found, self._limit(fingerprint, place, found, self.session.options["tolerance"])):
                    cause = f"the numbers {where} are not the canary's: check this host's cards, driver and model files"
                    comparison.fail(case, case.expected, case.got, cause)
        comparison.advise()


def judge(session: Session, earlier: Sequence[Reference], canary: Reference | None) -> Reference:
    """Run the cases, and return what the next release is to be held to."""
    server = Judge(session)
    server.check_decoding()
    if earlier:
        following = server.follow(earlier[0])
    else:
        session.not_applicable.update(dict.fromkeys(PLACES, "there is no reference yet"))
        following = server.begin()
    if canary:
        server.compare_with_canary(canary)
    return following
