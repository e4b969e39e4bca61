"""The inventory's map layers, synchronized with the review session."""

from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsFeature,
    QgsFillSymbol,
    QgsLayerTreeGroup,
    QgsMapLayer,
    QgsProject,
    QgsProviderRegistry,
    QgsSimpleLineSymbolLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal
from qgis.PyQt.QtGui import QColor

from ...common.errors import TarnmapError
from ...common.paths import build_layer_uri
from ...common.schema import LayerName
from ..resources import tr
from .command_queue import sleep
from .external_edits import record_external_edits
from .session import ReviewSession
from .store import FeatureKey, Snapshot

GROUP_PROPERTY = "tarnmap/inventory"
RELOAD_DELAY_MS = 10


class InventoryLayers(QObject):
    failed = pyqtSignal(str)
    layer_removed = pyqtSignal()
    features_selected = pyqtSignal(list)  # the keys of the features selected with a QGIS tool

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        self.session = session
        self._is_setting_selection = False
        self._stale_layer_names: set[LayerName] = set()
        self._reload_timer = QTimer(self, singleShot=True, interval=RELOAD_DELAY_MS)
        self._reload_timer.timeout.connect(self._reload_layers)
        self._snapshot_before_commit: Snapshot | None = None
        self._load_layer(LayerName.UNSEEN, self.format_layer_name(tr("Not seen")))
        suggestions_name = self.format_layer_name(tr("Suggestions"))
        suggestions_layer = self._load_layer(LayerName.SUGGESTIONS, suggestions_name)
        self.lakes_layer = self._load_layer(LayerName.LAKES, session.name)
        self._layers_by_name = {
            LayerName.LAKES: self.lakes_layer,
            LayerName.SUGGESTIONS: suggestions_layer,
        }
        self.crs = self.lakes_layer.crs()
        for layer in self._layers_by_name.values():
            selection = layer.selectionProperties()
            selection.setSelectionRenderingMode(Qgis.SelectionRenderingMode.CustomSymbol)
            selection.setSelectionSymbol(_create_selection_symbol())
        self._show_only_own_group()
        for signal, slot in self._list_connections():
            signal.connect(slot)

    @property
    def group(self) -> QgsLayerTreeGroup:
        """The inventory's layer tree group, which is created on first access."""
        group = self.find_group()
        if group is None:
            group = QgsProject.instance().layerTreeRoot().insertGroup(0, self.session.name)
            group.setCustomProperty(GROUP_PROPERTY, self.session.store.path)
        return group

    @property
    def selected_keys(self) -> list[FeatureKey]:
        return [
            FeatureKey(layer_name, fid)
            for layer_name, layer in self._layers_by_name.items()
            for fid in layer.selectedFeatureIds()
        ]

    def find_group(self) -> QgsLayerTreeGroup | None:
        """Return the inventory's layer tree group, if the project has it."""
        for group in QgsProject.instance().layerTreeRoot().findGroups(recursive=True):
            if group.customProperty(GROUP_PROPERTY) == self.session.store.path:
                return group
        return None

    def format_layer_name(self, title: str) -> str:
        """Return `title` with the inventory's name, to tell it from other inventories' layers."""
        return f"{title} ({self.session.name})"

    def select_features(self, keys: list[FeatureKey]) -> None:
        """Replace the layers' selection by `keys`, without emitting `features_selected`."""
        self._is_setting_selection = True
        for layer_name, layer in self._layers_by_name.items():
            fids = [key.fid for key in keys if key.layer_name == layer_name]
            if set(fids) != set(layer.selectedFeatureIds()):
                layer.selectByIds(fids)
        self._is_setting_selection = False

    def set_visible(self, is_visible: bool) -> None:
        """Show or hide the lakes and the suggestions."""
        for layer in self._layers_by_name.values():
            set_layer_visible(layer, is_visible)

    def dispose(self) -> None:
        """Disconnect from the layers, which stay in the project."""
        self._reload_timer.stop()
        self._reload_layers()
        for signal, slot in self._list_connections():
            signal.disconnect(slot)

    def _show_only_own_group(self) -> None:
        """Hide the other inventories' groups, whose scenes and outlines would be mistaken."""
        for group in QgsProject.instance().layerTreeRoot().findGroups(recursive=True):
            if path := group.customProperty(GROUP_PROPERTY):
                group.setItemVisibilityChecked(path == self.session.store.path)
                group.setExpanded(path == self.session.store.path)

    def _list_connections(self) -> list[tuple[Any, Any]]:
        connections: list[tuple[Any, Any]] = [
            (QgsProject.instance().layerWillBeRemoved["QString"], self._handle_layer_removal),
            (self.session.commands.about_to_run, self._commit_edit_buffers),
            (self.session.lakes_changed, self._schedule_reload),
        ]
        for layer in self._layers_by_name.values():
            connections += [
                (layer.beforeCommitChanges, self._snapshot_edited_features),
                (layer.committedFeaturesAdded, self._snapshot_added_features),
                (layer.afterCommitChanges, self._record_committed_edits),
                (layer.selectionChanged, self._handle_selection_change),
            ]
        return connections

    def _load_layer(self, layer_name: LayerName, title: str) -> QgsVectorLayer:
        """Reuse or add the project's layer, and move it into the group, above the basemaps."""
        project = QgsProject.instance()
        layer = _add_project_layer(self.session.store.path, layer_name)
        if layer.name().lower() in (layer_name, tr("Lakes").lower()):
            layer.setName(title)
        if not self.group.findLayer(layer):
            previous_node = project.layerTreeRoot().findLayer(layer)
            self.group.insertLayer(0, layer).setExpanded(layer_name == LayerName.LAKES)
            if previous_node:
                previous_node.parent().removeChildNode(previous_node)
        return layer

    def _get_sender_layer_name(self) -> LayerName:
        return next(name for name, layer in self._layers_by_name.items() if layer is self.sender())

    def _handle_layer_removal(self, layer_id: str) -> None:
        if any(layer.id() == layer_id for layer in self._layers_by_name.values()):
            self.layer_removed.emit()

    def _handle_selection_change(self) -> None:
        layer_name = self._get_sender_layer_name()
        fids = self._layers_by_name[layer_name].selectedFeatureIds()
        if not self._is_setting_selection:
            keys = [FeatureKey(layer_name, fid) for fid in fids]
            self.features_selected.emit([key for key in keys if key in self.session.lakes])

    def _schedule_reload(self, keys: list[FeatureKey]) -> None:
        """Reload in a later event loop iteration, which shortens the edit's own."""
        self._stale_layer_names.update(key.layer_name for key in keys)
        self._reload_timer.start()

    def _reload_layers(self) -> None:
        selected_keys = [key for key in self.selected_keys if key in self.session.lakes]
        self._is_setting_selection = True  # reloading clears the selection
        while self._stale_layer_names:
            layer = self._layers_by_name[self._stale_layer_names.pop()]
            layer.reload()
            layer.triggerRepaint()
        self.select_features(selected_keys)

    def _commit_edit_buffers(self) -> None:
        """Commit QGIS's unsaved edits, so that a command applies to what the map shows."""
        for layer in self._layers_by_name.values():
            if layer.isModified() and not layer.commitChanges(stopEditing=False):
                self.failed.emit("; ".join(layer.commitErrors()))

    def _snapshot_edited_features(self) -> None:
        layer_name = self._get_sender_layer_name()
        edit_buffer = self._layers_by_name[layer_name].editBuffer()
        fids = {
            *edit_buffer.changedGeometries(),
            *edit_buffer.changedAttributeValues(),
            *edit_buffer.deletedFeatureIds(),
        }
        keys = [FeatureKey(layer_name, fid) for fid in fids]
        try:
            self._snapshot_before_commit = self.session.store.create_snapshot(keys)
        except TarnmapError as error:
            self.failed.emit(str(error))

    def _snapshot_added_features(self, _layer_id: str, features: list[QgsFeature]) -> None:
        if snapshot := self._snapshot_before_commit:
            layer_name = self._get_sender_layer_name()
            added_rows = {FeatureKey(layer_name, feature.id()): None for feature in features}
            self._snapshot_before_commit = Snapshot(
                {**snapshot.rows, **added_rows}, snapshot.max_original_fid
            )

    def _record_committed_edits(self) -> None:
        snapshot, self._snapshot_before_commit = self._snapshot_before_commit, None
        if snapshot and snapshot.rows:
            record_external_edits(self.session, snapshot)


async def add_project_layers(path: str) -> None:
    """Add the layers that `InventoryLayers` needs to the project, one per event loop iteration."""
    for layer_name in (LayerName.UNSEEN, LayerName.SUGGESTIONS, LayerName.LAKES):
        await sleep(0)
        _add_project_layer(path, layer_name)
    await sleep(0)


def set_layer_visible(layer: QgsMapLayer, is_visible: bool) -> None:
    """Check or uncheck the layer's node in the layer tree, if it has one."""
    if node := QgsProject.instance().layerTreeRoot().findLayer(layer):
        node.setItemVisibilityChecked(is_visible)


def _add_project_layer(path: str, layer_name: LayerName) -> QgsVectorLayer:
    """Return the project's layer, which is added without a layer tree node if it is missing."""
    layer = _find_project_layer(Path(path), layer_name)
    if layer is None:
        layer = QgsVectorLayer(build_layer_uri(path, layer_name), layer_name.value)
        if not layer.isValid():
            raise TarnmapError(tr("QGIS cannot load {} from {}.").format(layer_name, path))
        QgsProject.instance().addMapLayer(layer, addToLegend=False)
    return layer


def _find_project_layer(path: Path, layer_name: LayerName) -> QgsVectorLayer | None:
    for layer in QgsProject.instance().mapLayers().values():
        if not isinstance(layer, QgsVectorLayer) or layer.subsetString():
            continue
        uri = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())
        if Path(uri["path"]) == path and (uri["layerName"] or LayerName.LAKES) == layer_name:
            return layer
    return None


def _create_selection_symbol() -> QgsFillSymbol:
    """Return an unfilled white-on-black stroke, which is visible on both snow and shadow."""
    casing = QgsSimpleLineSymbolLayer(QColor("black"), width=1)
    stroke = QgsSimpleLineSymbolLayer(QColor("white"), width=0.5)
    return QgsFillSymbol([casing, stroke])
