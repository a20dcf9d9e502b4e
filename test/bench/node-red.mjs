// Runs Node-RED as the peer of the MQTT benchmark, on loopback, with no editor and no telemetry.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** `prefix` is where npm has installed it. `body` is the code of a function node. */
export function startNodeRed(bench, prefix, { port, from, to, body }) {
  const directory = join(bench.directory, "node-red");
  mkdirSync(directory, { recursive: true });
  const settings = {
    httpAdminRoot: false,
    httpNodeRoot: false,
    uiHost: "127.0.0.1",
    telemetry: { enabled: false, updateNotification: false },
    diagnostics: { enabled: false },
    externalModules: { autoInstall: false, palette: { allowInstall: false } },
    credentialSecret: false,
    logging: { console: { level: "error" } },
  };
  // Node-RED takes a node that has no place on the canvas for a configuration node.
  const place = { z: "flow", x: 0, y: 0 };
  const link = { ...place, broker: "site", qos: "1" };
  const flows = [
    { id: "flow", type: "tab" },
    { id: "site", type: "mqtt-broker", broker: "127.0.0.1", port, protocolVersion: "4" },
    { id: "in", type: "mqtt in", ...link, topic: from, datatype: "utf8", wires: [["function"]] },
    { id: "function", type: "function", ...place, func: body, outputs: 1, wires: [["out"]] },
    { id: "out", type: "mqtt out", ...link, topic: to, wires: [] },
  ];
  writeFileSync(join(directory, "settings.js"), `module.exports = ${JSON.stringify(settings)};`);
  // The folder is inside a package of ES modules, and Node-RED requires its settings.
  writeFileSync(join(directory, "package.json"), "{}");
  writeFileSync(join(directory, "flows.json"), JSON.stringify(flows));
  const red = join(prefix, "node_modules/node-red/red.js");
  return bench.spawn(process.execPath, [
    red,
    "--userDir",
    directory,
    "--no-telemetry",
    "flows.json",
  ]);
}
