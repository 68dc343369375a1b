# Every setting, with its default. Pass this file with --config or DRIVENORM_CONFIG.
# DRIVENORM_<KEY> in the environment outranks it; flags and --set KEY=VALUE outrank both.

# --- What `run` does: set one of the first two ---
vehicle:             # the host's sender name; every other sender is a neighbour
fleet: false         # a profile for every sender
shard:               # with `fleet`, I/N: judge only this share of the senders
conflicts: true      # with `vehicle`, warn of conflicts with its neighbours
share_position: false  # put the position in flags and conflicts; no other message ever has it
risk_model:          # a file from `drivenorm study train`; adds risk events to `run` and `scan`
max_vehicles: 10000  # in memory at once; messages of further ones are counted as dropped
max_outbox: 1000000  # events that wait for the cloud; further ones are counted as lost
record_days: 0       # keep the BSMs of this many days of driving in the state's `recording` folder
record_mb: 1000      # the most that they may take
record_neighbours: false  # also those of other vehicles, which `scan --conflicts` needs
state:               # folder for a box's tables or the cloud's store; empty is ~/.local/state/drivenorm

# --- Brokers and topics ---
broker:              # mqtt://host:port or mqtts://host:port; empty starts the embedded broker
cloud:               # the broker for events and status; empty is the same broker
embedded_port: 1883  # on 127.0.0.1
prefix: drivenorm
region: local

# --- Credentials: docs/operations.md ---
cloud_username:      # empty is `vehicle`, if there is a password
cloud_password:      # better as DRIVENORM_CLOUD_PASSWORD, or in a file
cloud_password_file:
cloud_ca:            # the authority to trust, as PEM; empty is the system's
cloud_cert:          # a client certificate, and its key
cloud_key:
cloud_client_id:     # for a broker that prescribes one; it must differ from box to box
broker_username:     # the same six, for `broker`
broker_password:
broker_password_file:
broker_ca:
broker_cert:
broker_key:
allow_plaintext_credentials: false  # over mqtt:// to another machine

# --- The unit's feed: docs/connecting.md ---
bsm_topics: []       # input filters; empty is <prefix>/bsm/+. A final + stands for the sender's name
host_topic:          # a filter whose messages are all the host's own
udp_port:            # for the frames that the unit receives
host_udp_port:       # for the frames that it sends
udp_address: 127.0.0.1
gpsd:                # HOST or HOST:PORT of a gpsd, whose fixes are then the host's feed

# --- What the driver hears: docs/cab.md ---
cab_sound: tones     # tones; speech, which is the tone and then a phrase; or none
cab_device: default  # the speaker, as `aplay -L` names it
cab_severity: medium # the least severe flag that sounds. Every conflict does
cab_buzzer_pin:      # GPIO numbers, such as 17; these need the extra `gpio`
cab_lamp_pin:

# --- Files: docs/inputs.md ---
columns: {}          # other column names, such as {sender: Car, t: Timestamp, speed: Velocity}
units: {}            # other units, such as {speed: mph, ax: g, ay: g, t: ms}
time_format:         # for spelled-out times that are not ISO 8601, such as "%d/%m/%Y %H:%M:%S%.f"
time_zone: UTC       # of spelled-out times that have no offset, and of the dashboard and report
host_name: host      # the sender of the records that a log marks as its own vehicle's

# --- The detector: docs/detector.md ---
preset: default      # or paper, the published rule
sensitivity: 3       # 1 (fewest flags) to 5 (most)
vehicle_class: car   # car, bus or truck
speed_unit: mph      # or km/h: in the words of reasons, and on charts
prior:               # a file from `drivenorm profile prior`; empty is the shipped one
n_d: 30              # days in the rolling window (1 to 60)
day_ends_at: 0       # hour, UTC, at which a day ends; 4.5 is 04:30

# --- With preset paper only: docs/method.md ---
n_v: 3               # KPIs that are outliers in one second, for the first rule (1 to 8)
n_s: 10              # successive seconds, for the second rule
n_s_kpis: 2          # KPIs that are outliers in each of those seconds (1 to 8)
n_std: 2             # standard deviations from the mean to a limit

# --- The store, dashboard and report: docs/cloud.md, docs/review.md ---
keep_days: 400       # from when an event was received
min_hours: 1         # of judged driving, before a rate is given
dashboard_address: 127.0.0.1
dashboard_port: 8080
dashboard_password:  # needed beyond loopback; better as DRIVENORM_DASHBOARD_PASSWORD, or in a file
dashboard_password_file:
dashboard_cert:      # for HTTPS, with its key
dashboard_key:
map_tiles:           # such as "https://HOST/{z}/{x}/{y}.png"; that server learns where you look
map_attribution:     # the credit that the tiles' licence asks for; empty is the server's name

# --- Notices from `drivenorm cloud`: docs/notices.md ---
notify: []           # Apprise URLs. They hold secrets: keep this file private, or use DRIVENORM_NOTIFY
notify_of: [impact]  # any of impact, high (flags) and vehicles (that need a look)
notify_per_hour: 20  # of each kind, to each receiver; the rest come in summaries
dashboard_url:       # for links, as readers reach it; empty is dashboard_address and dashboard_port

log_level: info      # debug, info, warning or error
