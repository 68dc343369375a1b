# A bench with simulated traffic: docker compose -f config/compose.yaml up --build
# Its broker asks for no credentials. For real vehicles, use mosquitto/cloud.conf.
name: drivenorm

x-drivenorm: &drivenorm
  build: ..
  depends_on: [mosquitto]
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  mosquitto:
    image: eclipse-mosquitto:2
    restart: unless-stopped
    ports: ["127.0.0.1:1883:1883"]
    configs:
      - source: mosquitto
        target: /mosquitto/config/mosquitto.conf

  agent:
    <<: *drivenorm
    command: [run]
    environment:  # not flags, so that the health check sees them too
      DRIVENORM_VEHICLE: sim-erratic
      DRIVENORM_BROKER: mqtt://mosquitto:1883
    volumes: ["agent:/var/lib/drivenorm"]

  cloud:
    <<: *drivenorm
    command: [cloud, --cloud, "mqtt://mosquitto:1883", --state, /var/lib/drivenorm]
    volumes: ["cloud:/var/lib/drivenorm"]
    healthcheck: {disable: true}  # the image's check is the agent's

  simulator:
    <<: *drivenorm
    command: [simulate, --broker, "mqtt://mosquitto:1883"]
    depends_on:
      agent: {condition: service_healthy}
    healthcheck: {disable: true}

configs:
  mosquitto:
    content: |
      listener 1883
      allow_anonymous true
      set_tcp_nodelay true
      max_packet_size 1100000

volumes:
  agent:
  cloud:
