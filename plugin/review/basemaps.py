"""The layers under the lakes: views of the scene, an earlier date, glaciers and the user's own."""

import base64
import hashlib
from functools import partial
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsDataProvider,
    QgsLayerTreeLayer,
    QgsMapLayer,
    QgsProject,
    QgsRasterLayer,
    QgsSingleBandGrayRenderer,
    QgsVectorLayer,
)
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from ...common.provenance import read_settings
from ...common.schema import View
from ...jobs import queries
from ..engine.query_client import Response
from ..resources import VIEW_PROPERTY, tr
from .basemap_styles import apply_glacier_style, apply_view_style, set_stretch_limits
from .layers import InventoryLayers

GLACIERS_ROLE, EARLIER_DATE_ROLE = "glaciers", "earlier_date"  # values of VIEW_PROPERTY
CYCLE_PROPERTY = "tarnmap/is_basemap"  # of the layer tree nodes that `show_next_layer` cycles
STRETCH_DELAY_MS = 60
LOADING_INTERVAL_MS = 5


class Basemaps(QObject):
    """Manages layers in the inventory's group. One basemap of the cycle is visible at a time."""

    view_changed = pyqtSignal(object)

    def __init__(self, layers: InventoryLayers, canvas: QgsMapCanvas) -> None:
        super().__init__()
        self._layers = layers
        self._session = layers.session
        self._canvas = canvas
        self._date_index: int | None = None  # of the earlier date that is displayed
        self._basemap: Response = {}
        self._earlier_basemap: Response = {}
        self._unloaded_views: list[View] = []
        self._loading_timer = QTimer(self, singleShot=True, interval=LOADING_INTERVAL_MS)
        self._loading_timer.timeout.connect(self._add_next_view_layer)
        self._stretch_timer = QTimer(self, singleShot=True, interval=STRETCH_DELAY_MS)
        self._stretch_timer.timeout.connect(self._request_shadow_stretch)
        canvas.extentsChanged.connect(self._stretch_timer.start)

    @property
    def current_view(self) -> View:
        """The visible view of the scene's bands, or true colour under any other basemap."""
        for view in (View.FALSE_COLOUR, View.SHADOWS, View.NDWI):
            if (node := self._find_node(view)) and node.itemVisibilityChecked():
                return view
        return View.TRUE_COLOUR

    def load_layers(self) -> None:
        """Request the views and the glaciers. They replace those of an earlier review."""
        session = self._session
        self._remove_layer(EARLIER_DATE_ROLE)
        if session.settings.scene:
            session.client.send_async(self._add_view_layers, queries.BasemapQuery)
            if read_settings(session.store.provenance).get("glaciers"):
                session.background_client.send_async(self._add_glaciers, queries.GlaciersQuery)

    def dispose(self) -> None:
        """Stop following the canvas, and hide the earlier date. The layers stay."""
        self._canvas.extentsChanged.disconnect(self._stretch_timer.start)
        self.show_current_date()
        self._stretch_timer.stop()
        self._loading_timer.stop()

    def show_next_layer(self) -> str | None:
        """Show only the next basemap and return its name, or None if there is no basemap."""
        nodes = self._list_cycle_nodes()
        if not nodes:
            return None
        is_checked = [node.itemVisibilityChecked() for node in nodes]
        next_node = nodes[(is_checked.index(True) + 1) % len(nodes) if any(is_checked) else 0]
        self._show_only(next_node)
        return next_node.name()

    def show_view(self, view: View) -> None:
        """Show only the basemap of `view`, if it is loaded."""
        if node := self._find_node(view):
            self._show_only(node)

    def list_project_layers(self) -> dict[QgsMapLayer, bool]:
        """Return the project's other layers, and whether each is in the cycle."""
        cycle_ids = {node.layerId() for node in self._list_cycle_nodes()}
        own_ids = set(self._layers.group.findLayerIds()) - cycle_ids
        return {
            layer: layer.id() in cycle_ids
            for layer in QgsProject.instance().layerTreeRoot().layerOrder()
            if layer.id() not in own_ids and layer.customProperty(VIEW_PROPERTY) is None
        }

    def set_in_cycle(self, layer: QgsMapLayer, is_in_cycle: bool) -> None:
        """Add a project layer to the cycle and show it, or take it out of the cycle.

        The group gets a second node for the layer, so the user's own node stays where it is.
        """
        root, group = QgsProject.instance().layerTreeRoot(), self._layers.group
        user_nodes = [
            node
            for node in root.findLayers()
            if node.layerId() == layer.id() and not node.customProperty(CYCLE_PROPERTY)
        ]
        if is_in_cycle:
            for user_node in user_nodes:
                user_node.setItemVisibilityChecked(False)  # it would cover the other basemaps
            self._show_only(self._add_cycle_node(layer))
            return
        if not user_nodes:  # removing a layer's last node removes the layer from the project
            root.addLayer(layer).setItemVisibilityChecked(False)
        group.removeLayer(layer)
        if not any(node.itemVisibilityChecked() for node in self._list_cycle_nodes()):
            self.show_next_layer()

    def show_earlier_date(self, date_index: int, label: str, basemap: Response) -> None:
        """Cover the basemaps with an earlier scene, from the response to its basemap query."""
        path = _write_cache_file(basemap["vrt"].encode(), ".vrt")
        node = self._find_node(EARLIER_DATE_ROLE)
        if node is None or Path(node.layer().source()) != path:
            self._remove_layer(EARLIER_DATE_ROLE)
            node = self._insert_above_basemaps(
                self._create_raster_layer(str(path), label, EARLIER_DATE_ROLE)
            )
        self._date_index, self._earlier_basemap = date_index, basemap
        node.setItemVisibilityChecked(True)
        self._update_view()

    def show_current_date(self) -> None:
        """Hide the earlier scene."""
        if self._date_index is not None:
            self._date_index = None
            self._stretch_timer.start()
            if node := self._find_node(EARLIER_DATE_ROLE):
                node.setItemVisibilityChecked(False)

    def _add_view_layers(self, basemap: Response) -> None:
        for view in View:
            self._remove_layer(view)
        self._basemap, self._unloaded_views = basemap, self._session.available_views
        self._loading_timer.start()

    def _add_next_view_layer(self) -> None:
        """Add one layer per turn of the event loop, since opening each blocks it."""
        view = self._unloaded_views.pop(0)
        if self._unloaded_views:
            self._loading_timer.start()
        if xml := self._basemap["dem_vrt" if view is View.HILLSHADE else "vrt"]:
            path = _write_cache_file(xml.encode(), ".vrt")
            layer = self._create_raster_layer(str(path), tr(view.label), view.value)
            if layer.isValid():
                apply_view_style(layer, view, self._basemap)
                QgsProject.instance().addMapLayer(layer, addToLegend=False)
                self._add_cycle_node(layer)
        if view == self._basemap["initial_view"]:
            self.show_view(view)

    def _add_glaciers(self, response: Response) -> None:
        self._remove_layer(GLACIERS_ROLE)
        if response["flatgeobuf"]:
            path = _write_cache_file(base64.b64decode(response["flatgeobuf"]), ".fgb")
            layer = QgsVectorLayer(str(path), self._layers.format_layer_name(tr("Glaciers")))
            layer.setCustomProperty(VIEW_PROPERTY, GLACIERS_ROLE)
            layer.setReadOnly()
            apply_glacier_style(layer)
            self._insert_above_basemaps(layer)

    def _create_raster_layer(self, source: str, title: str, role: str) -> QgsRasterLayer:
        # A layer that has no renderer when it opens its source samples the whole scene for one.
        layer = QgsRasterLayer()
        layer.setRenderer(QgsSingleBandGrayRenderer(None, 1))
        name = self._layers.format_layer_name(title)
        layer.setDataSource(source, name, "gdal", QgsDataProvider.ProviderOptions(), False)
        layer.setCustomProperty(VIEW_PROPERTY, role)
        return layer

    def _add_cycle_node(self, layer: QgsMapLayer) -> QgsLayerTreeLayer:
        node = self._layers.group.addLayer(layer)
        node.setCustomProperty(CYCLE_PROPERTY, True)
        node.setExpanded(False)
        node.setItemVisibilityChecked(False)
        return node

    def _insert_above_basemaps(self, layer: QgsMapLayer) -> QgsLayerTreeLayer:
        group = self._layers.group
        children = group.children()
        earlier_node = self._find_node(EARLIER_DATE_ROLE)
        lower_nodes = [*self._list_cycle_nodes(), earlier_node]
        index = next(
            (index for index, child in enumerate(children) if child in lower_nodes), len(children)
        )
        node = group.insertLayer(index, QgsProject.instance().addMapLayer(layer, addToLegend=False))
        node.setExpanded(False)
        return node

    def _show_only(self, visible_node: QgsLayerTreeLayer) -> None:
        for node in self._list_cycle_nodes():
            node.setItemVisibilityChecked(node is visible_node)
        self._update_view()

    def _update_view(self) -> None:
        view = self.current_view
        if self._date_index is not None and (node := self._find_node(EARLIER_DATE_ROLE)):
            apply_view_style(node.layer(), view, self._earlier_basemap)
            node.layer().triggerRepaint()
        self._stretch_timer.start()
        self.view_changed.emit(view)

    def _request_shadow_stretch(self) -> None:
        if self.current_view is not View.SHADOWS:
            return
        box = self._canvas.mapSettings().outputExtentToLayerExtent(
            self._layers.lakes_layer, self._canvas.extent()
        )
        is_earlier = self._date_index is not None
        client = self._session.background_client if is_earlier else self._session.client
        client.send_async(
            partial(self._apply_stretch, EARLIER_DATE_ROLE if is_earlier else View.SHADOWS),
            queries.ShadowStretchQuery,
            bounds=[box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()],
            date_index=self._date_index,
        )

    def _apply_stretch(self, role: str, response: Response) -> None:
        node = self._find_node(role)
        if node and response["limits"] and self.current_view is View.SHADOWS:
            set_stretch_limits(node.layer(), response["limits"])

    def _list_nodes(self) -> list[QgsLayerTreeLayer]:
        group = self._layers.find_group()
        return [node for node in group.findLayers() if node.layer()] if group else []

    def _list_cycle_nodes(self) -> list[QgsLayerTreeLayer]:
        return [node for node in self._list_nodes() if node.customProperty(CYCLE_PROPERTY)]

    def _find_node(self, role: str) -> QgsLayerTreeLayer | None:
        nodes = self._list_nodes()
        return next((n for n in nodes if n.layer().customProperty(VIEW_PROPERTY) == role), None)

    def _remove_layer(self, role: str) -> None:
        if node := self._find_node(role):
            QgsProject.instance().removeMapLayer(node.layerId())


def _write_cache_file(content: bytes, suffix: str) -> Path:
    """Write to the QGIS profile, so that the path in a saved project stays valid."""
    digest = hashlib.sha256(content).hexdigest()[:16]
    path = Path(QgsApplication.qgisSettingsDirPath(), "tarnmap", "basemaps", digest + suffix)
    if not path.exists() or path.stat().st_size != len(content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return path
