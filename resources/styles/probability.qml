<qgis version="3.44" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" classificationMin="0" classificationMax="1">
      <rastershader>
        <colorrampshader colorRampType="INTERPOLATED" minimumValue="0" maximumValue="1">
          <item value="0" color="#ffe600" alpha="0" label="0"/>
          <item value="0.5" color="#ffe600" alpha="220" label="0.5"/>
          <item value="1" color="#0078ff" alpha="255" label="1"/>
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
  </pipe>
</qgis>
