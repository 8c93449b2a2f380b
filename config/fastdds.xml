<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS with a shared-memory segment that holds whole images and clouds. The node loads this
     unless FASTRTPS_DEFAULT_PROFILES_FILE is set. Set that variable to it for the drivers too.
     It is open to the network: with ROS_LOCALHOST_ONLY=1, use fastdds_localhost.xml. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="jetson_completion" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
