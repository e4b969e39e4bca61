<qgis version="3.44" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="multibandcolor" redBand="3" greenBand="2" blueBand="1" opacity="1">
      <redContrastEnhancement><minValue>0</minValue><maxValue>0.45</maxValue><algorithm>StretchToMinimumMaximum</algorithm></redContrastEnhancement>
      <greenContrastEnhancement><minValue>0</minValue><maxValue>0.45</maxValue><algorithm>StretchToMinimumMaximum</algorithm></greenContrastEnhancement>
      <blueContrastEnhancement><minValue>0</minValue><maxValue>0.45</maxValue><algorithm>StretchToMinimumMaximum</algorithm></blueContrastEnhancement>
    </rasterrenderer>
    <brightnesscontrast gamma="1.5" brightness="0" contrast="0"/>
  </pipe>
</qgis>
