"""The only code that knows topics, MQTT clients and sockets."""
