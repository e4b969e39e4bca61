"""Outlines a lake from points that include or exclude ground."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from qgis.core import QgsGeometry, QgsPointXY, QgsRectangle
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from ...common.errors import TarnmapError
from ...common.schema import LayerName, Status
from ...jobs import queries
from ..engine.query_client import Response
from ..resources import tr
from ..review import geometry
from ..review.command_queue import sleep
from ..review.editor import LakeEditor
from ..review.session import ReviewSession, is_known_lake
from ..review.store import FeatureKey
from .weights import PointWeights

REFRESH_INTERVAL_MS = 200
ENCODING_DELAY_MS = 400  # a lake that is displayed for less time is not encoded
MAX_ROUNDING_CHANGE = 1e-6  # relative, of a lake's area
NEIGHBOURHOOD_FACTOR = 0.5  # of a lake's longer side: how far out a point may complete it


class Prompt(NamedTuple):
    point: QgsPointXY
    is_included: bool


@dataclass(frozen=True)
class Proposal:
    """The outline that a draft's prompts give, and the feature that it replaces, if any."""

    prompts: tuple[Prompt, ...]
    key: FeatureKey | None
    replaced_wkb: bytes
    outline: QgsGeometry
    method: str
    is_provisional: bool


@dataclass
class PointDraft:
    """The prompts for one lake, from the first click until they are applied or discarded."""

    is_for_current_lake: bool
    prompts: list[Prompt] = field(default_factory=list)
    key: FeatureKey | None = None  # the feature that the first point lies in or near
    is_key_certain: bool = False  # if not, water that is apart from it becomes a new lake
    fragment_key: FeatureKey | None = None  # replaces `key` if the two stay apart
    proposal: Proposal | None = None

    @property
    def is_pending(self) -> bool:
        """Whether the prompts have changed since `proposal` was computed."""
        return self.proposal is None or self.proposal.prompts != tuple(self.prompts)


class PointTool(QObject):
    """Prompts are recorded immediately. The coroutines run as commands of the session's queue."""

    draft_changed = pyqtSignal(object)  # the draft or None

    def __init__(self, session: ReviewSession, weights: PointWeights) -> None:
        super().__init__()
        self.draft: PointDraft | None = None
        self._session = session
        self._editor = LakeEditor(session)
        self._weights = weights
        self._upcoming_outlines: list[str] = []
        self._refresh_timer = QTimer(self, singleShot=True, interval=REFRESH_INTERVAL_MS)
        self._refresh_timer.timeout.connect(self._request_refinement)
        self._encoding_timer = QTimer(self, singleShot=True, interval=ENCODING_DELAY_MS)
        self._encoding_timer.timeout.connect(self._request_encoding)
        weights.became_available.connect(self._encoding_timer.start)

    def dispose(self) -> None:
        """Stop sending queries."""
        self._refresh_timer.stop()
        self._encoding_timer.stop()

    def prepare_lakes(self, outlines: list[str]) -> None:
        """Have the engine encode the windows around `outlines` in the background."""
        self._upcoming_outlines = outlines
        if self._session.settings.scene:
            self._encoding_timer.start()

    def add_prompt(self, prompt: Prompt, is_for_current_lake: bool) -> PointDraft:
        """Add `prompt` to the draft, or start one. Queue `update_proposal` next."""
        self.draft = self.draft or PointDraft(is_for_current_lake or not prompt.is_included)
        self.draft.prompts.append(prompt)
        self.draft_changed.emit(self.draft)
        return self.draft

    def remove_last_prompt(self) -> None:
        """Remove the last prompt, and the draft with its only one."""
        if self.draft and len(self.draft.prompts) > 1:
            self.draft.prompts.pop()
            self.draft_changed.emit(self.draft)
        else:
            self.take_draft()

    def take_draft(self) -> PointDraft | None:
        """End the draft and return it, for `apply_draft` or to be discarded."""
        draft, self.draft = self.draft, None
        if draft:
            self.draft_changed.emit(None)
        return draft

    async def update_proposal(self, draft: PointDraft, current_key: FeatureKey | None) -> None:
        """Outline the draft's prompts. If that fails, the prompts added last are removed."""
        prompts = tuple(draft.prompts)
        if not prompts or not draft.is_pending:
            return
        try:
            if draft.proposal is None:
                self._select_target(draft, current_key)
            await self._query_proposal(draft, prompts)
        except TarnmapError:
            draft.prompts[:] = draft.proposal.prompts if draft.proposal else []
            if draft is self.draft:
                self.draft = draft if draft.prompts else None
                self.draft_changed.emit(self.draft)
            raise

    async def apply_draft(self, draft: PointDraft) -> FeatureKey:
        """Save the draft's final proposal, and return the key of its lake."""
        if draft.proposal is None:
            raise TarnmapError(tr("The points gave no outline; click in the lake again."))
        while draft.proposal.is_provisional:  # which may be a mere marker
            await sleep(REFRESH_INTERVAL_MS / 1000)
            await self._query_proposal(draft, draft.proposal.prompts)
        proposal = draft.proposal
        if proposal.key is None:
            return await self._editor.add_lake(proposal.outline, proposal.method)
        if (
            geometry.serialize_wkb(self._session.read_outline(proposal.key))
            != proposal.replaced_wkb
        ):
            raise TarnmapError(tr("Another edit changed the outline meanwhile; click again."))
        if proposal.key.layer_name == LayerName.SUGGESTIONS:
            return await self._editor.accept_suggestion(
                proposal.key, proposal.outline, proposal.method
            )
        if not proposal.outline.isGeosEqual(geometry.parse_wkb(proposal.replaced_wkb)):
            await self._editor.complete_lake(proposal.key, proposal.outline, proposal.method)
        return proposal.key

    async def _query_proposal(self, draft: PointDraft, prompts: tuple[Prompt, ...]) -> None:
        fields = self._build_query_fields(draft, prompts)
        response = await self._session.run_query(queries.DelineateQuery, **fields)
        self._set_proposal(draft, prompts, response)

    def _select_target(self, draft: PointDraft, current_key: FeatureKey | None) -> None:
        """Select the lake under the first point, or else the current feature if that is near.

        A smaller candidate near the current lake is first tried as a fragment of that lake.
        """
        session = self._session
        point, is_included = draft.prompts[0]
        location = QgsGeometry.fromPointXY(point)
        keys = list(session.find_active(location))
        if not keys and current_key in session.find_active(location, LayerName.SUGGESTIONS):
            keys = [current_key]
        if draft.is_for_current_lake and (is_included or not keys):
            if current_key not in session.lakes:
                raise TarnmapError(tr("Select a lake first, or left-click in a missed one."))
            keys = [current_key]
        near_key = current_key if current_key and self._is_near(current_key, point) else None
        if is_included and near_key and len(keys) == 1 and self._may_absorb(near_key, keys[0]):
            draft.key, draft.fragment_key = near_key, keys[0]
        elif keys:
            draft.key = current_key if current_key in keys else keys[0]
            draft.is_key_certain = True
        else:
            draft.key = near_key

    def _is_near(self, key: FeatureKey, point: QgsPointXY) -> bool:
        if not self._session.is_active(key):
            return False
        box = QgsRectangle(self._session.read_outline(key).boundingBox())
        box.grow(NEIGHBOURHOOD_FACTOR * max(box.width(), box.height()))
        return box.contains(point)

    def _may_absorb(self, key: FeatureKey, other_key: FeatureKey) -> bool:
        lake, other = self._session.lakes[key], self._session.lakes[other_key]
        is_smaller = (other["area_km2"] or 0) < (lake["area_km2"] or 0)
        is_candidate = other["status"] == Status.CANDIDATE
        return key.layer_name == LayerName.LAKES and is_smaller and is_candidate

    def _build_query_fields(self, draft: PointDraft, prompts: tuple[Prompt, ...]) -> dict[str, Any]:
        include = [[point.x(), point.y()] for point, is_included in prompts if is_included]
        exclude = [[point.x(), point.y()] for point, is_included in prompts if not is_included]
        fields: dict[str, Any] = {"include": include, "exclude": exclude}
        if draft.key:
            # A suggestion is outlined anew: a known lake's outline is that of another date.
            is_corrected = draft.key.layer_name == LayerName.LAKES or not include
            wkb = geometry.serialize_wkb(self._session.read_outline(draft.key))
            fields["outline" if is_corrected else "frame"] = wkb.hex()
        return fields | {"weights_directory": self._weights.directory}

    def _set_proposal(
        self, draft: PointDraft, prompts: tuple[Prompt, ...], response: Response
    ) -> None:
        outline = geometry.make_valid_polygons(geometry.parse_wkb(response["outline"]))
        key, is_provisional = draft.key, response["is_provisional"]
        if key and not draft.is_key_certain:
            key, outline = self._separate_new_lake(key, outline, prompts[0].point)
        if key is None and draft.fragment_key and not is_provisional:
            # It is a lake of its own, so the query is repeated for its outline.
            draft.key, draft.is_key_certain, is_provisional = draft.fragment_key, True, True
        if key is None:
            key, outline = self._join_overlapped_lake(outline)
        replaced_wkb = geometry.serialize_wkb(self._session.read_outline(key)) if key else b""
        draft.proposal = Proposal(
            prompts, key, replaced_wkb, outline, response["method"], is_provisional
        )
        if draft is self.draft:
            self.draft_changed.emit(draft)
            if draft.proposal.is_provisional:
                self._refresh_timer.start()

    def _separate_new_lake(
        self, key: FeatureKey, outline: QgsGeometry, point: QgsPointXY
    ) -> tuple[FeatureKey | None, QgsGeometry]:
        """Return the parts that are apart from `key` as a new lake, if `point` lies in those."""
        lake, parts = self._session.read_outline(key), outline.asGeometryCollection()
        location = QgsGeometry.fromPointXY(point)
        if not parts or min(parts, key=location.distance).intersects(lake):
            return key, outline
        return None, QgsGeometry.collectGeometry([p for p in parts if not p.intersects(lake)])

    def _join_overlapped_lake(self, outline: QgsGeometry) -> tuple[FeatureKey | None, QgsGeometry]:
        """Return the largest lake or else suggestion that `outline` overlaps, and its outline."""
        if lakes := self._session.find_active(outline):
            key = max(lakes, key=lambda key: lakes[key].area())
            return key, geometry.make_valid_polygons(lakes[key].combine(outline))
        suggestions = self._session.find_active(outline, LayerName.SUGGESTIONS)
        return max(suggestions, key=lambda key: suggestions[key].area(), default=None), outline

    def _request_refinement(self) -> None:
        """Repeat the query outside the command queue, so that other commands need not wait."""
        draft = self.draft
        if draft and draft.proposal and (draft.key is None or draft.key in self._session.lakes):
            prompts = draft.proposal.prompts
            self._session.client.send_async(
                partial(self._receive_refinement, draft, prompts),
                queries.DelineateQuery,
                **self._build_query_fields(draft, prompts),
            )

    def _receive_refinement(
        self, draft: PointDraft, prompts: tuple[Prompt, ...], response: Response
    ) -> None:
        is_target_present = draft.key is None or draft.key in self._session.lakes
        if draft is self.draft and tuple(draft.prompts) == prompts and is_target_present:
            self._set_proposal(draft, prompts, response)

    def _request_encoding(self) -> None:
        self._weights.request_status()  # only now, since the checksum would delay the first chips
        if self._weights.is_available and self._upcoming_outlines:
            self._session.client.send_async(
                lambda _: None,
                queries.EncodeLakesQuery,
                outlines=self._upcoming_outlines,
                weights_directory=self._weights.directory,
            )


def describe_draft(draft: PointDraft, session: ReviewSession) -> str:
    """Return the hint that says what Enter will do with `draft`."""
    proposal = draft.proposal
    if proposal is None:
        return tr("Outlining…")
    if proposal.key in session.lakes and proposal.key.layer_name == LayerName.LAKES:
        lake = session.lakes[proposal.key]
        change = proposal.outline.area() / geometry.parse_wkb(proposal.replaced_wkb).area() - 1
        name = lake["name"] or lake["lake_id"]
        if abs(change) < MAX_ROUNDING_CHANGE and not proposal.is_provisional:
            hint = tr("{} is unchanged. Click in a missing part, or right-click in a wrong one.")
            return hint.format(name)
        result = tr("Changes {} by {:+.1%}.").format(name, change)
    elif proposal.key in session.lakes and is_known_lake(proposal.key, session.lakes[proposal.key]):
        result = tr("Outlines the known lake on this date.")
    else:
        result = tr("Adds a lake.")
    if proposal.is_provisional:
        return result + " " + tr("A better outline follows in a moment…")
    return (
        result + " " + tr("Enter applies it. Click to include, right-click to exclude, Z undoes.")
    )
