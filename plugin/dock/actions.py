"""The review's actions, with their icons and keys."""

from collections.abc import Callable
from functools import partial

from qgis.PyQt.QtCore import QObject, pyqtSignal
from qgis.PyQt.QtWidgets import QAction

from ...common.provenance import find_setting_input
from ...common.schema import Status
from ..dialogs import open_algorithm_dialog
from ..resources import tr
from ..review.session import is_known_lake
from ..review.store import FeatureKey, Row, list_earlier_inventories
from .controller import ReviewController
from .labels import get_dam_labels, get_relation_labels
from .map_tool import ToolMode
from .shortcuts import ShortcutFilter

RELATION_KEYS = "01234"  # in the order of the labels
DAM_KEYS = "95678"


class ReviewActions(QObject):
    """Groups the actions for the page to lay out. Those that need a widget emit a signal."""

    offset_step_requested = pyqtSignal(int)
    note_focus_requested = pyqtSignal()
    identity_requested = pyqtSignal()
    contact_sheet_requested = pyqtSignal()
    clean_up_requested = pyqtSignal()
    weights_requested = pyqtSignal()
    key_overview_requested = pyqtSignal()

    def __init__(self, controller: ReviewController, parent: QObject) -> None:
        super().__init__(parent)
        self._controller = controller
        self.shortcut_filter = ShortcutFilter(controller.run_with_error_handling, self)
        self._create_action = create_action = self.shortcut_filter.create_action
        self.decision_actions = self._create_decision_actions()
        self.mode_actions = self._create_mode_actions()
        self.navigation_actions = self._create_navigation_actions()
        self.outline_actions = self._create_outline_actions()
        self.view_actions = self._create_view_actions()
        self.algorithm_actions = self._create_algorithm_actions()
        self.undo_actions = [
            create_action(tr("Undo"), "mActionUndo", controller.undo, "Z", "Ctrl+Z", "Backspace"),
            create_action(
                tr("Redo"), "mActionRedo", controller.redo, "Y", "Shift+Z", "Ctrl+Y", "Ctrl+Shift+Z"
            ),
        ]
        self.bulk_actions = [
            create_action(
                tr("Contact Sheet…"), "mActionIconView", self.contact_sheet_requested.emit, "G"
            ),
            create_action(
                tr("Decide by Rule…"), "mActionFilter2", self.clean_up_requested.emit, "U"
            ),
        ]
        self.identity_action = create_action(
            tr("Name, Date and Reviewer…"), "mActionEditTable", self.identity_requested.emit, "I"
        )
        self.weights_action = create_action(
            tr("Weights for Points…"), "", self.weights_requested.emit
        )
        self.key_overview_action = create_action(
            tr("Keys"), "mActionHelpContents", self.key_overview_requested.emit, "?"
        )
        self.close_action = create_action(tr("Close Review"), "", controller.request_close)
        self.actions_by_title = self._group_actions()
        controller.mode_changed.connect(self._check_mode_action)
        controller.current_lake_changed.connect(self._label_decisions)

    def _create_decision_actions(self) -> list[QAction]:
        return [
            self._create_action(text, icon_name, partial(self._controller.set_status, status), key)
            for text, icon_name, status, key in (
                (tr("Accept"), "mIconSuccess", Status.ACCEPTED, "A"),
                (tr("Reject"), "mIconDelete", Status.REJECTED, "R"),
                (tr("Flag"), "mIconWarning", Status.FLAGGED, "F"),
            )
        ]

    def _create_mode_actions(self) -> dict[ToolMode, QAction]:
        actions = {}
        for mode, text, short_text, icon_name, key in (
            (ToolMode.POINTS, tr("Outline by Points"), tr("Points"), "mActionCapturePoint", "C"),
            (ToolMode.ADD_PATCH, tr("Draw a Patch to Add"), tr("Add"), "mActionAddPart", "D"),
            (ToolMode.CUT_PATCH, tr("Draw a Patch to Cut"), tr("Cut"), "mActionDeletePart", "E"),
            (ToolMode.SPLIT, tr("Split along a Line"), tr("Split"), "mActionSplitFeatures", "S"),
        ):
            handler = partial(self._controller.toggle_mode, mode)
            actions[mode] = self._create_action(text, icon_name, handler, key)
            actions[mode].setIconText(short_text)
            actions[mode].setCheckable(True)
        return actions

    def _create_navigation_actions(self) -> list[QAction]:
        move_selection = self._controller.move_selection
        actions = [
            self._create_action(tr("Next"), "", partial(move_selection, 1), "N", "Down"),
            self._create_action(tr("Previous"), "", partial(move_selection, -1), "P", "Up"),
        ]
        for action in actions:
            action.setAutoRepeat(True)
        return actions

    def _create_outline_actions(self) -> list[QAction]:
        controller, tools = self._controller, self._controller.tools

        def create_edit(text: str, icon: str, edit: Callable[..., object], key: str) -> QAction:
            return self._create_action(text, icon, partial(controller.submit_edit, edit), key)

        actions = [
            self.mode_actions[ToolMode.SPLIT],
            self._create_action(tr("Merge"), "mActionMergeFeatures", controller.merge_lakes, "M"),
            create_edit(tr("Fill Holes"), "mActionDeleteRing", tools.fill_holes, "L"),
            create_edit(tr("Smooth"), "mActionSimplify", tools.smooth_outline, "W"),
            create_edit(
                tr("Other Methods' Outlines"),
                "mActionDuplicateFeature",
                tools.preview_next_alternative,
                "O",
            ),
        ]
        for text, step, keys in ((tr("Shrink"), -1, "[-"), (tr("Grow"), 1, "]+=")):
            handler = partial(self.offset_step_requested.emit, step)
            actions.append(self._create_action(text, "", handler, *keys))
            actions[-1].setAutoRepeat(True)
        return actions

    def _create_view_actions(self) -> list[QAction]:
        controller = self._controller
        return [
            self._create_action(text, icon_name, handler, key)
            for text, icon_name, handler, key in (
                (tr("Next Background"), "mIconRaster", controller.switch_basemap, "B"),
                (tr("Flip Dates"), "mIconTemporal", controller.history.flip_date, "V"),
                (
                    tr("Hide or Show Outlines"),
                    "mActionHideAllLayers",
                    controller.map_view.toggle_outlines,
                    "H",
                ),
            )
        ]

    def _create_algorithm_actions(self) -> list[QAction]:
        return [
            self._create_action(text, "processingAlgorithm", partial(self._open_algorithm, name))
            for text, name in (
                (tr("Export…"), "exportinventory"),
                (tr("Report…"), "report"),
                (tr("Change over Time…"), "lakechange"),
                (tr("Monitor Lakes…"), "monitorlakes"),
                (tr("Screen Outburst Hazard…"), "screenhazard"),
                (tr("Compare with Another…"), "compareinventories"),
                (tr("Merge with Others…"), "mergeinventories"),
                (tr("Lake Types…"), "classifylakes"),
                (tr("Fine-tune the Network…"), "train"),
                (tr("Save as Training Data…"), "trainingdata"),
            )
        ]

    def _create_type_actions(self, field: str, labels: dict[str, str], keys: str) -> list[QAction]:
        unknown_action, *actions = (
            self._create_action(text, "", partial(self._controller.set_type, field, value), key)
            for (value, text), key in zip(labels.items(), keys, strict=True)
        )
        return [*actions, unknown_action]

    def _group_actions(self) -> dict[str, list[QAction]]:
        """Create the actions that have only a key, and return all actions by group title."""
        controller, create_action = self._controller, self._create_action
        drawing_actions = [a for a in self.mode_actions.values() if a not in self.outline_actions]
        return {
            tr("Decide"): [
                *self.decision_actions,
                *self.navigation_actions,
                *self.undo_actions,
                *self.bulk_actions,
            ],
            tr("View"): [*self.view_actions, self.key_overview_action],
            tr("Outline"): [
                *drawing_actions,
                *self.outline_actions,
                create_action(tr("Apply"), "", controller.confirm_edit, "Enter", "Return"),
                create_action(tr("Cancel"), "", controller.cancel_edit, "Esc"),
            ],
            tr("Describe"): [
                *self._create_type_actions(
                    "glacier_relation", get_relation_labels(), RELATION_KEYS
                ),
                *self._create_type_actions("dam", get_dam_labels(), DAM_KEYS),
                create_action(tr("Write a Note"), "", self.note_focus_requested.emit, "T"),
                self.identity_action,
            ],
        }

    def _open_algorithm(self, name: str) -> None:
        """Open the dialog of `tarnmap:<name>` for this inventory, after the queued edits."""
        controller = self._controller
        controller.save_note()
        settings, store = controller.session.settings, controller.session.store
        parameters = {
            "INPUT": controller.layers.lakes_layer,
            "SCENE": settings.scene.path if settings.scene else None,
            "DEM": settings.dem,
            "GLACIERS": find_setting_input(store.provenance, "glaciers", store.path),
        }
        if name == "lakechange":
            parameters["INPUT"] = [*reversed(list_earlier_inventories(store.path)), store.path]
        controller.session.commands.submit(partial(open_algorithm_dialog, name, parameters))

    def _check_mode_action(self, current_mode: ToolMode) -> None:
        for mode, action in self.mode_actions.items():
            action.setChecked(mode is current_mode)

    def _label_decisions(self, key: FeatureKey | None, lake: Row) -> None:
        """Say what accepting and rejecting mean for a known lake that was not found."""
        texts = [action.text() for action in self.decision_actions]
        if key and is_known_lake(key, lake) and not self._controller.selected_keys:
            texts[:2] = tr("Still There"), tr("Not There")
        for action, text in zip(self.decision_actions, texts, strict=True):
            action.setIconText(f"{text} ({action.shortcut().toString()})")
