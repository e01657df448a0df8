<?xml version="1.0"?>
<adios-config>
  <io name="atoms">
    <engine type="plugin">
      <parameter key="PluginName" value="smarttap"/>
      <parameter key="PluginLibrary" value="smarttap_adios2"/>
    </engine>
  </io>
</adios-config>
