"""Small SUMO scenarios, built from a few lines each."""

import subprocess

from drivenorm_sim.sumo_trace import program


def scenario(folder, nodes, edges, routes, options=None, netconvert=()):
    """Write a scenario into the folder, and return its configuration file."""
    folder.mkdir(exist_ok=True)
    for kind, content in {"nodes": nodes, "edges": edges, "routes": routes}.items():
        (folder / f"{kind}.xml").write_text(f"<{kind}>{content}</{kind}>")
    build = ["-n", "nodes.xml", "-e", "edges.xml", "-o", "net.xml", "--no-turnarounds", *netconvert]
    subprocess.run([program("netconvert"), *build], cwd=folder, check=True, capture_output=True)
    options = {"net-file": "net.xml", "route-files": "routes.xml"} | (options or {})
    lines = "".join(f'<{name} value="{value}"/>' for name, value in options.items())
    config = folder / "scenario.sumocfg"
    config.write_text(f"<configuration>{lines}</configuration>")
    return config
