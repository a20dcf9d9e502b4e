import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, expect } from "vitest";
import { clusterOf } from "./cluster.ts";
import { useDocker } from "./docker.ts";
import { available, fromRoot, outputOf, scratch } from "./environment.ts";
import { dunlin } from "./processes.ts";

const INSTALLED = fromRoot(".ci/tools/frameworks");
/** An environment's scripts name their interpreter by its real path. */
const ENVIRONMENTS = existsSync(INSTALLED) ? realpathSync(INSTALLED) : INSTALLED;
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
      // Each test's orchestrator gives out the same ports, and LightGBM can't bind one in TIME_WAIT.
      const [command, ...words] = host.onHost;
      execFileSync(command, [...words, "tee", "/proc/sys/net/ipv4/tcp_max_tw_buckets"], {
        input: "0",
      });
      host.importWith(root, "debian:12-slim");
    }
  });

  /** An agent for each host, with two cores to give. */
  async function startFleet() {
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
  }
  return { hosts, startFleet };
}

/** Submits a job of `gang-examples`, with its environment's path changed and any `edit` made. */
export async function submitExample(api, file, edit = (text) => text) {
  const directory = scratch();
  cpSync(fromRoot("gang-examples", dirname(file)), join(directory, dirname(file)), {
    recursive: true,
  });
  const path = join(directory, file);
  writeFileSync(path, edit(readFileSync(path, "utf8")).replaceAll("/opt/envs", ENVIRONMENTS));
  const { code, stderr } = await dunlin(["job", "run", "--detach", path], {
    env: { DUNLIN_API: api.url },
  }).done;
  expect(code, stderr).toBe(0);
  return (await api.get("jobs")).Items[0].ID;
}

/** The job's log, once the job has ended in that state. */
export async function logAtEnd(api, id, state = "Completed") {
  const { Job } = await api.wait(id);
  const log = await api.logs(id);
  expect(Job.State.StateType, `${Job.State.Message}\n${log}`).toBe(state);
  return log;
}

export const runExample = async (api, file, edit) =>
  logAtEnd(api, await submitExample(api, file, edit));
