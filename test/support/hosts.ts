import { execFileSync } from "node:child_process";
import { onTestFinished } from "vitest";
import { available, outputOf } from "./environment.ts";

export const canMakeHosts = () =>
  available(
    "network namespaces (root and iproute2)",
    outputOf("ip", "-V") && outputOf("unshare", "--net", "true") === "",
  );

export const ip = (words) => execFileSync("ip", words.split(" "));
let made = 0;

/** A network namespace of the test's own, with only loopback. */
export function newHost(name) {
  const host = `dunlin-${name}-${process.pid}-${++made}`;
  ip(`netns add ${host}`);
  onTestFinished(() => void ip(`netns delete ${host}`));
  ip(`-n ${host} link set lo up`);
  return host;
}

/** Two hosts, 192.0.2.1 and 192.0.2.2, joined by one cable and by nothing else. */
export function twoHosts() {
  const hosts = ["hub", "device"].map(newHost);
  ip(`-n ${hosts[0]} link add cable type veth peer name cable netns ${hosts[1]}`);
  for (const [index, host] of hosts.entries()) {
    ip(`-n ${host} address add 192.0.2.${index + 1}/24 dev cable`);
    ip(`-n ${host} link set cable up`);
  }
  // What goes before a command that is to run there.
  return hosts.map((host) => ["ip", "netns", "exec", host]);
}
