"""One TCP connection as each exporter writes it."""

import json

import numpy as np
import pytest

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.flows import has_flows, read_flows

SYN, RST, ACK = 2, 4, 16
START, END = "2024-01-31T15:45:00.000000+0200", "2024-01-31T15:45:01.500000+0200"
ENDS = {"src_ip": "10.0.0.1", "src_port": 4000, "dest_ip": "10.0.0.9", "dest_port": 80}
EVE = {
    "timestamp": "2024-01-31T16:00:00.000000+0200",
    "flow_id": 1,
    "event_type": "flow",
    **ENDS,
    "proto": "TCP",
    "flow": {
        "pkts_toserver": 3,
        "pkts_toclient": 2,
        "bytes_toserver": 262,
        "bytes_toclient": 108,
        "start": START,
        "end": END,
    },
    "tcp": {"tcp_flags_ts": "12", "tcp_flags_tc": "16"},
}
ZEEK = {
    "ts": 1706708700,
    **dict(zip(["id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p"], ENDS.values(), strict=True)),
    "proto": "tcp",
    "duration": 1.5,
    "history": "ShADr",
    "orig_pkts": 3,
    "orig_ip_bytes": 220,
    "resp_pkts": 2,
    "resp_ip_bytes": 80,
}
CIC = {
    **ENDS,
    "Protocol": 6,
    "Timestamp": "2024-01-31 13:45:00",
    "Flow Duration": 1500000,
    "Total Fwd Packet": 3,
    "Total Bwd packets": 2,
    "Total Length of Fwd Packet": 100,
    "Total Length of Bwd Packet": 0,
    "SYN Flag Count": 2,
    "ACK Flag Count": 4,
}
NFSTREAM = {
    **ENDS,
    "protocol": 6,
    "bidirectional_first_seen_ms": 1706708700000,
    "bidirectional_duration_ms": 1500,
    **{f"src2dst_{k}": v for k, v in {"packets": 3, "bytes": 262, "rst_packets": 0}.items()},
    **{f"dst2src_{k}": v for k, v in {"packets": 2, "bytes": 108, "rst_packets": 1}.items()},
    **{f"{way}_{flag}_packets": 1 for way in ("src2dst", "dst2src") for flag in ("syn", "ack")},
}
OCPP = {
    **ENDS,
    "total_fw_packets": 3,
    "total_bw_packets": 2,
    "flow_duration": 1500000,
    "flow_start_timestamp": 1706708700000000,
    **{f"flow_total_{flag}_flag": n for flag, n in (("SYN", 2), ("ACK", 4), ("RST", 1))},
}


def delimited(row, delimiter=","):
    return f"{delimiter.join(row)}\n{delimiter.join(map(str, row.values()))}\n"


FILES = {
    "zeek": "#separator \\x09\n#fields\t" + delimited(ZEEK, "\t"),
    "zeek json": json.dumps(ZEEK),
    "suricata": json.dumps({**EVE, "event_type": "alert"}) + "\n" + json.dumps(EVE) + "\n",
    "cic": delimited({**CIC, "Fwd RST Flags": 0, "Bwd RST Flags": 1}),
    "original cic": delimited(CIC),
    "nfstream": delimited(NFSTREAM),
    "ocpp": delimited(OCPP),
}


@pytest.mark.parametrize("exporter", FILES)
def test_exporters_agree(reader, write, exporter):
    path = write(FILES[exporter])
    assert has_flows(path)
    flows = read_flows(path, read_table=reader)
    assert flows.rows.tolist() == [1 if exporter == "suricata" else 0]
    assert (flows.times.tolist(), flows.durations.tolist()) == ([1706708700], [1.5])
    assert (flows.senders.cells(), flows.receivers.cells()) == (["10.0.0.1"], ["10.0.0.9"])
    assert (flows.source_ports[0], flows.destination_ports[0], flows.protocols[0]) == (4000, 80, 6)
    assert flows.packets.tolist() == [[3, 2]]
    np.testing.assert_array_equal(flows.bytes[0], np.nan if exporter == "ocpp" else [220, 80])
    flags = [0, 0] if exporter == "original cic" else [SYN | ACK, SYN | ACK | RST]
    assert flows.flags.tolist() == [flags]


def test_a_table_without_addresses_has_no_flows(write):
    path = write("time,orig_pkts,resp_pkts\n1,2,3\n")
    assert not has_flows(path)
    with pytest.raises(InputError, match="has no addresses"):
        read_flows(path)


def test_a_negative_count_is_refused(write):
    with pytest.raises(InputError, match="line 2: Total Fwd Packet -3 is negative"):
        read_flows(write(delimited({**CIC, "Total Fwd Packet": -3})))
