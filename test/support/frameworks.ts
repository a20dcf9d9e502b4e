import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, expect } from "vitest";
import { clusterOf } from "./cluster.ts";
import { useDocker } from "./docker.ts";
import { available, fromRoot, outputOf, scratch } from "./environment.ts";
import { dunlin } from "./processes.ts";

const ENVIRONMENTS = fromRoot(".ci/tools/frameworks");
const ADDRESSES = { east: "10.77.0.1", west: "10.77.0.2" };

/** What conda-forge's programs expect of a system. */
const GLIBC = /^\s*(?:ld-linux[\w-]*|lib(?:c|m|dl|rt|pthread|util|resolv))\.so\.\d.* => (\S+)$/gm;

export const environmentOf = (name) => join(ENVIRONMENTS, name);

export const hasEnvironment = (name) =>
  available(
    `${name} (scripts/install-frameworks.sh ${name})`,
    existsSync(join(environmentOf(name), "bin/python")),
  );

/** Stands in for the examples' image, so that nothing is pulled. */
function debianLike() {
  const root = scratch();
  for (const [, path] of outputOf("ldconfig", "-p").matchAll(GLIBC))
    cpSync(path, join(root, path), { dereference: true });
  const [loader] = /\/\S*ld-linux\S*/.exec(outputOf("ldd", "/bin/sh"));
  cpSync(loader, join(root, loader), { dereference: true });
  for (const name of ["etc", "root"]) mkdirSync(join(root, name));
  writeFileSync(join(root, "etc/passwd"), "root:x:0:0::/root:/bin/sh\n");
  return root;
}

/** Two hosts, each with a dockerd, and a cable that leads only from one to the other. */
export function useTwoHosts() {
  const hosts = { east: useDocker("east"), west: useDocker("west") };
  beforeAll(() => {
    const ip = ({ namespace }, words) => execFileSync("ip", ["-n", namespace, ...words.split(" ")]);
    ip(hosts.east, `link add lan type veth peer name lan netns ${hosts.west.namespace}`);
    const root = debianLike();
    for (const [name, host] of Object.entries(hosts)) {
      ip(host, `address add ${ADDRESSES[name]}/24 dev lan`);
      ip(host, "link set lan up");
      host.importWith(root, "debian:12-slim");
    }
  });

  /** An agent for each host, with two cores to give. */
  return async function startFleet() {
    const agents = Object.entries(hosts).map(([name, { socket }]) => [
      name,
      {
        dockerSockets: [socket],
        address: ADDRESSES[name],
        network: "all",
        allowedPaths: [ENVIRONMENTS],
      },
    ]);
    return (await clusterOf(Object.fromEntries(agents))).api;
  };
}

/** Runs a job of `gang-examples` with only its environment's path changed, and answers with its log. */
export async function runExample(api, file) {
  const directory = scratch();
  cpSync(fromRoot("gang-examples", dirname(file)), join(directory, dirname(file)), {
    recursive: true,
  });
  const path = join(directory, file);
  writeFileSync(path, readFileSync(path, "utf8").replaceAll("/opt/envs", ENVIRONMENTS));
  const { code, stderr } = await dunlin(["job", "run", "--detach", path], {
    env: { DUNLIN_API: api.url },
  }).done;
  expect(code, stderr).toBe(0);
  const [{ ID }] = (await api.get("jobs")).Items;
  const { Job } = await api.wait(ID);
  const log = await api.logs(ID);
  expect(Job.State.StateType, `${Job.State.Message}\n${log}`).toBe("Completed");
  return log;
}
