"""What flow exporters and published data sets call their columns, and in which units.

Headings here match without case, spaces and punctuation. Of several, the first present is used.
"""

from typing import Any, Dict, List, NamedTuple, Tuple

Names = Tuple[str, ...]

PROTOCOL = "proto"
PROTOCOLS = {
    "icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "ipv6-icmp": 58, "sctp": 132,
}  # fmt: skip

# When a flow began. Suricata's `timestamp` is when it was logged.
STARTS = ("flow.start", "flow_start_timestamp", "bidirectional_first_seen_ms", "frame.time")
PER_SECOND = {"flow_start_timestamp": 1e6, "flow_end_timestamp": 1e6}
SENDERS = ("src_ip", "source_ip", "id.orig_h", "ip.src_host", "ip.src", "src_addr", "saddr")
RECEIVERS = (
    "dst_ip", "dest_ip", "destination_ip", "id.resp_h", "ip.dst_host", "ip.dst", "dst_addr",
    "daddr",
)  # fmt: skip
SOURCE_PORTS = ("src_port", "source_port", "id.orig_p")
DESTINATION_PORTS = ("dst_port", "dest_port", "destination_port", "id.resp_p")

ADDRESS, PORT, IDENTIFIER, TIMESTAMP = "an address", "a port", "an identifier", "a timestamp"
LABEL, DISGUISE, SEQUENCE = "a label", "a label in disguise", "a sequence number or checksum"
FREE_TEXT, COPY = "free text", "a copy of another column"

# Columns that are never features, and whose names do not say so.
NOT_FEATURES = {
    ADDRESS: (*SENDERS, *RECEIVERS, "arp.dst.proto_ipv4", "arp.src.proto_ipv4"),
    PORT: (*SOURCE_PORTS, *DESTINATION_PORTS, "tcp.srcport", "tcp.dstport", "dsport"),
    IDENTIFIER: (
        "tunnel_parents", "udp.stream", "tcp.stream", "pcap_cnt", "in_iface", "interface", "vlan",
        "event_type", "dns.retransmit_request_in", "client_fingerprint", "server_fingerprint",
    ),
    TIMESTAMP: (*STARTS, "flow.end", "stime", "ltime"),
    DISGUISE: (
        "Inbound", "Attempted Category", "local_orig", "local_resp", "flow.alerted", "changepoint",
        "Scenario", "subcategory", "attack_size",
    ),
    SEQUENCE: ("tcp.ack", "tcp.ack_raw", "stcpb", "dtcpb"),
    FREE_TEXT: (
        "SimillarHTTP", "history", "dns_query", "ssl_subject", "ssl_issuer", "http_uri",
        "http_user_agent", "weird_addl", "user_agent", "requested_server_name", "content_type",
        "http.file_data", "http.request.uri.query", "http.referer", "http.request.full_uri",
        "http.request.version", "tcp.options", "tcp.payload", "dns.qry.name", "dns.qry.name.len",
        "mqtt.msg", "mqtt.topic",
    ),
    COPY: ("Fwd Header Length.1", "ip_proto"),
}  # fmt: skip

# Codes and words, even where a file's cells all look like numbers.
CATEGORIES = (
    PROTOCOL, "http.request.method", "mqtt.protoname", "tcp.tcp_flags", "tcp.tcp_flags_ts",
    "tcp.tcp_flags_tc",
)  # fmt: skip

# A feature's name, then its other headings. CICFlowMeter has renamed its columns twice.
SYNONYMS: List[Names] = [
    (PROTOCOL, "Protocol", "Protocol Type"),
    ("Total Fwd Packet", "Total Fwd Packets", "Tot Fwd Pkts"),
    ("Total Bwd packets", "Total Backward Packets", "Tot Bwd Pkts"),
    ("Flow Bytes/s", "Flow Byts/s"),
    ("Flow Packets/s", "Flow Pkts/s"),
    ("Packet Length Min", "Min Packet Length", "Pkt Len Min"),
    ("Packet Length Max", "Max Packet Length", "Pkt Len Max"),
    ("Packet Length Mean", "Pkt Len Mean"),
    ("Packet Length Std", "Pkt Len Std"),
    ("Packet Length Variance", "Pkt Len Var"),
    ("CWR Flag Count", "CWE Flag Count"),
    ("Average Packet Size", "Pkt Size Avg"),
    ("FWD Init Win Bytes", "Init_Win_bytes_forward", "Init Fwd Win Byts"),
    ("Bwd Init Win Bytes", "Init_Win_bytes_backward", "Init Bwd Win Byts"),
    ("Fwd Act Data Pkts", "act_data_pkt_fwd"),
    ("Fwd Seg Size Min", "min_seg_size_forward"),
]
SYNONYMS += [
    (f"{flag} Flag Count", f"{flag} Flag Cnt")
    for flag in ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE")
]
SYNONYMS += [
    tuple(name.format(way) for name in names)
    for way in ("Fwd", "Bwd")
    for names in (
        ("Total Length of {} Packet", "Total Length of {} Packets", "TotLen {} Pkts"),
        ("{} Packet Length Max", "{} Pkt Len Max"),
        ("{} Packet Length Min", "{} Pkt Len Min"),
        ("{} Packet Length Mean", "{} Pkt Len Mean"),
        ("{} Packet Length Std", "{} Pkt Len Std"),
        ("{} IAT Total", "{} IAT Tot"),
        ("{} Header Length", "{} Header Len"),
        ("{} Packets/s", "{} Pkts/s"),
        ("{} Segment Size Avg", "Avg {} Segment Size", "{} Seg Size Avg"),
        ("{} Bytes/Bulk Avg", "{} Avg Bytes/Bulk", "{} Byts/b Avg"),
        ("{} Packet/Bulk Avg", "{} Avg Packets/Bulk", "{} Pkts/b Avg"),
        ("{} Bulk Rate Avg", "{} Avg Bulk Rate", "{} Blk Rate Avg"),
        ("Subflow {} Packets", "Subflow {} Pkts"),
        ("Subflow {} Bytes", "Subflow {} Byts"),
    )
]


class Counters(NamedTuple):
    """Where an exporter keeps a flow's size. Pairs are forward, then backward."""

    packets: Names
    bytes: Names = ()
    layer: str = "ip"  # what `bytes` counts: "payload", "ip" or "ethernet"
    duration: str = ""
    per_second: float = 1  # of `duration`
    end: str = ""  # a time, in place of `duration`
    protocol: int = 0  # of every flow, where no column tells
    # TCP flags come in one of these forms. {} stands for a flag's name.
    history: str = ""  # Zeek's letters
    flag_bytes: Names = ()  # hexadecimal
    flag_counts: Names = ()
    flag_totals: str = ""  # both ways together


_CIC = Counters(
    ("Total Fwd Packet", "Total Bwd packets"),
    ("Total Length of Fwd Packet", "Total Length of Bwd Packet"),
    "payload",
    "Flow Duration",
    1e6,
)
# By a column that marks the exporter.
COUNTERS = (
    (
        "Fwd RST Flags",
        _CIC._replace(flag_counts=("Fwd {} Flags", "Bwd {} Flags"), flag_totals="{} Flag Count"),
    ),
    # Before the corrected release, flag counts stand under the wrong headings.
    ("Total Fwd Packet", _CIC),
    (
        "orig_pkts",
        Counters(
            ("orig_pkts", "resp_pkts"),
            ("orig_ip_bytes", "resp_ip_bytes"),
            duration="duration",
            history="history",
        ),
    ),
    (
        "src_pkts",
        Counters(("src_pkts", "dst_pkts"), ("src_ip_bytes", "dst_ip_bytes"), duration="duration"),
    ),
    (
        "flow.pkts_toserver",
        Counters(
            ("flow.pkts_toserver", "flow.pkts_toclient"),
            ("flow.bytes_toserver", "flow.bytes_toclient"),
            "ethernet",
            end="flow.end",
            flag_bytes=("tcp.tcp_flags_ts", "tcp.tcp_flags_tc"),
        ),
    ),
    (
        "src2dst_packets",
        Counters(
            ("src2dst_packets", "dst2src_packets"),
            ("src2dst_bytes", "dst2src_bytes"),
            "ethernet",
            "bidirectional_duration_ms",
            1e3,
            flag_counts=("src2dst_{}_packets", "dst2src_{}_packets"),
        ),
    ),
    (
        "total_fw_packets",
        Counters(
            ("total_fw_packets", "total_bw_packets"),
            duration="flow_duration",
            per_second=1e6,
            protocol=PROTOCOLS["tcp"],
            flag_totals="flow_total_{}_flag",
        ),
    ),
)

EVE_EVENT, EVE_FLOW = "event_type", "flow"
_EVE_KEYS = (
    "event_type src_ip src_port dest_ip dest_port proto app_proto flow.start flow.end flow.age "
    "flow.pkts_toserver flow.pkts_toclient flow.bytes_toserver flow.bytes_toclient flow.state "
    "flow.reason tcp.tcp_flags tcp.tcp_flags_ts tcp.tcp_flags_tc tcp.state tcp.syn tcp.fin "
    "tcp.rst tcp.psh tcp.urg"
)
_ZEEK_KEYS = "service duration orig_bytes resp_bytes history"


def is_eve(record: Dict[str, Any]) -> bool:
    """Whether a JSON record is Suricata's, which may begin a log with its own statistics."""
    marks = ("flow_id", "flow", "dest_ip", "stats", "engine")
    return EVE_EVENT in record and any(key in record for key in marks)


def omitted_keys(record: Dict[str, Any]) -> List[Names]:
    """The keys that the exporter of this JSON record writes only where they have a value."""
    if is_eve(record):
        return [tuple(key.split(".")) for key in _EVE_KEYS.split()]
    return [(key,) for key in _ZEEK_KEYS.split()] if "conn_state" in record else []
