<qgis version="3.44" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="paletted" band="1" opacity="1">
      <colorPalette>
        <paletteEntry value="1" color="#00b4ff" alpha="255" label="1"/>
      </colorPalette>
    </rasterrenderer>
  </pipe>
</qgis>
