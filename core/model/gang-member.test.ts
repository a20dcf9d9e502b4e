import { expect, test } from "vitest";
import { readSubmission } from "../jobfile/schema/job-schema.ts";
import { memberName, rolesOf } from "./gang.ts";
import { memberSpec } from "./gang-member.ts";

/** Each member's task, by its name. Partition 0 is at 10.0.0.1:20000, 1 at 10.0.0.2:20001, and so on. */
function membersOf(Gang, roles, { absent = [], network = "10.0.0.", hosts = [], ports = [] } = {}) {
  const Tasks = Object.entries(roles).map(([Name, fields]) => ({
    Name,
    Engine: { Type: "docker", Params: { Image: "box" } },
    Network: { Type: "Full" },
    ...(typeof fields === "number" ? { Count: fields } : fields),
  }));
  const { spec } = readSubmission({ Type: "batch", Gang, Tasks });
  const all = rolesOf(spec);
  const members = [...all.keys()]
    .filter((partition) => !absent.includes(partition))
    .map((partition) => ({
      partition,
      nodeId: "pi",
      ...(all[partition].task.Network.Type === "Full" && {
        address: hosts[partition] ?? `${network}${partition + 1}`,
        port: ports[partition] ?? 20_000 + partition,
      }),
    }));
  return Object.fromEntries(
    members.map(({ partition }) => [
      memberName(all[partition]),
      memberSpec({ id: "j-1", spec }, spec.Gang, members, partition).spec.Tasks[0],
    ]),
  );
}

/** Each member's variables, but for those that every gang has. */
function wiringOf(Framework, roles, { gang, ...options } = {}) {
  const theirs = ({ Env }) =>
    Object.fromEntries(Object.entries(Env).filter(([name]) => !name.startsWith("DUNLIN_")));
  const members = Object.entries(membersOf({ Framework, ...gang }, roles, options));
  return Object.fromEntries(members.map(([name, task]) => [name, theirs(task)]));
}

const filesOf = ({ InputSources }) =>
  Object.fromEntries(
    InputSources.map(({ Target, Source }) => [
      Target,
      decodeURIComponent(Source.Params.URL.replace("data:,", "")),
    ]),
  );

test("a member learns its place, its port and its peers", () => {
  const member = membersOf({}, { lead: 1, "far-side": 2 })["far-side-1"];
  expect(member.Env).toEqual({
    DUNLIN_RANK: "2",
    DUNLIN_GANG_SIZE: "3",
    DUNLIN_ROLE: "far-side",
    DUNLIN_ROLE_INDEX: "1",
    DUNLIN_ROLE_COUNT: "2",
    DUNLIN_HOST: "10.0.0.3",
    DUNLIN_PEERS: "10.0.0.1:20000,10.0.0.2:20001,10.0.0.3:20002",
    DUNLIN_PEERS_lead: "10.0.0.1:20000",
    DUNLIN_PEERS_far_side: "10.0.0.2:20001,10.0.0.3:20002",
  });
  expect(member.Network.Ports).toEqual([{ Name: "gang", Static: 20_002 }]);
});

test("a member with no network has no port, and is nobody's peer", () => {
  const members = membersOf({}, { lead: 1, quiet: { Network: { Type: "None" } } });
  expect(members["quiet-0"].Env).not.toHaveProperty("DUNLIN_HOST");
  expect(members["quiet-0"].Network.Ports).toBeUndefined();
  expect(members["lead-0"].Env.DUNLIN_PEERS).toBe("10.0.0.1:20000");
});

test("ranks close up in a gang that starts with fewer, and keep their gaps in an elastic one", () => {
  const last = (Elastic) =>
    membersOf({ MinAvailable: 2, Elastic }, { a: 2, b: 1 }, { absent: [1] })["b-0"].Env;
  expect(last(false)).toMatchObject({ DUNLIN_RANK: "1", DUNLIN_GANG_SIZE: "2" });
  expect(last(true)).toMatchObject({ DUNLIN_RANK: "2", DUNLIN_GANG_SIZE: "2" });
});

test("a task's own variables and files win over its framework's", () => {
  const Source = { Type: "inline", Params: { URL: "data:,mine" } };
  const launcher = {
    Env: { PRTE_MCA_plm_ssh_args: "-v" },
    InputSources: [{ Target: "/etc/mpi/hostfile", Source }],
  };
  const member = membersOf({ Framework: "mpi" }, { launcher, worker: 1 })["launcher-0"];
  expect(member.Env.PRTE_MCA_plm_ssh_args).toBe("-v");
  expect(member.InputSources).toHaveLength(2);
  expect(filesOf(member)["/etc/mpi/hostfile"]).toBe("mine");
});

test("PyTorch's master has rank 0, wherever its task stands", () => {
  const members = wiringOf("pytorch", { worker: 2, master: 1 });
  expect(members["worker-1"]).toEqual({
    MASTER_ADDR: "10.0.0.3",
    MASTER_PORT: "20002",
    WORLD_SIZE: "3",
    RANK: "2",
    PET_MASTER_ADDR: "10.0.0.3",
    PET_MASTER_PORT: "20002",
    PET_NNODES: "3",
    PET_NODE_RANK: "2",
    PET_LOCAL_ADDR: "10.0.0.2",
    PYTHONUNBUFFERED: "1",
  });
  expect(Object.values(members).map(({ RANK }) => RANK)).toEqual(["1", "2", "0"]);
});

test.for([
  ["4", "12"],
  ["auto", "3"],
  ["0", "3"],
])("with %s processes on each of 3 nodes, PyTorch's world has %s", ([count, size]) => {
  const worker = { Count: 3, Env: { PET_NPROC_PER_NODE: count } };
  expect(wiringOf("pytorch", { worker })["worker-2"]).toMatchObject({
    MASTER_ADDR: "10.0.0.1",
    PET_NNODES: "3",
    PET_NPROC_PER_NODE: count,
    WORLD_SIZE: size,
  });
});

test("elastic PyTorch meets at its first worker, and leaves ranks to torchrun", () => {
  const gang = { Elastic: true, MinAvailable: 2 };
  const members = wiringOf("pytorch", { worker: 4 }, { gang, absent: [2, 3] });
  expect(members["worker-1"]).toEqual({
    PET_NNODES: "2:4",
    PET_RDZV_BACKEND: "c10d",
    PET_RDZV_ENDPOINT: "10.0.0.1:20000",
    PET_RDZV_ID: "j-1",
    PET_RDZV_CONF: "is_host=0",
    PET_MAX_RESTARTS: "10",
    TORCH_DISABLE_SHARE_RDZV_TCP_STORE: "1",
    PET_LOCAL_ADDR: "10.0.0.2",
    PYTHONUNBUFFERED: "1",
  });
  expect(members["worker-0"].PET_RDZV_CONF).toBe("is_host=1");
});

test("elastic PyTorch's members on one host get different names, which sort after any address", () => {
  const hosts = ["10.0.0.1", "10.0.0.1", "10.0.0.2", "fd00::1", "10.0.0.1"];
  const namesIn = (gang) =>
    Object.values(wiringOf("pytorch", { worker: 4, master: 1 }, { gang, hosts })).map(
      ({ PET_LOCAL_ADDR }) => PET_LOCAL_ADDR,
    );
  const names = namesIn({ Elastic: true });
  expect(names).toEqual(["~worker-0", "~worker-1", "10.0.0.2", "fd00::1", "10.0.0.1"]);
  expect(names.toSorted().slice(-2)).toEqual(names.slice(0, 2));
  expect(namesIn({})).toEqual(hosts);
});

test("TensorFlow gets its cluster, unless it is alone", () => {
  const { TF_CONFIG } = wiringOf("tensorflow", { Chief: 1, Worker: 2, PS: 1 })["worker-1"];
  expect(JSON.parse(TF_CONFIG)).toEqual({
    cluster: {
      chief: ["10.0.0.1:20000"],
      worker: ["10.0.0.2:20001", "10.0.0.3:20002"],
      ps: ["10.0.0.4:20003"],
    },
    task: { type: "worker", index: 1 },
    environment: "cloud",
  });
  expect(wiringOf("tensorflow", { worker: 1 })).toEqual({ "worker-0": {} });
});

test("MPI's launcher gets a hostfile, and the way to each worker's sshd", () => {
  const roles = { launcher: 1, worker: 2 };
  expect(wiringOf("mpi", roles)).toEqual({
    "launcher-0": {
      OMPI_MCA_orte_default_hostfile: "/etc/mpi/hostfile",
      OMPI_MCA_plm_rsh_args: "-F /etc/mpi/ssh_config",
      OMPI_MCA_plm_rsh_no_tree_spawn: "1",
      PRTE_MCA_prte_default_hostfile: "/etc/mpi/hostfile",
      PRTE_MCA_plm_ssh_args: "-F /etc/mpi/ssh_config",
      PRTE_MCA_plm_ssh_no_tree_spawn: "1",
    },
    "worker-0": {},
    "worker-1": {},
  });
  expect(filesOf(membersOf({ Framework: "mpi" }, roles)["launcher-0"])).toEqual({
    "/etc/mpi/hostfile": "worker-0 slots=1\nworker-1 slots=1\n",
    "/etc/mpi/ssh_config":
      "Host worker-0\n  HostName 10.0.0.2\n  Port 20001\n  ConnectionAttempts 300\n" +
      "Host worker-1\n  HostName 10.0.0.3\n  Port 20002\n  ConnectionAttempts 300\n",
  });
});

test.for([
  [{ CPU: "2500m" }, 2],
  [{ CPU: 8, GPU: 3 }, 3],
])("an MPI worker with %j has %i slots", ([Resources, slots]) => {
  const members = membersOf({ Framework: "mpi" }, { launcher: 1, worker: { Resources } });
  expect(filesOf(members["launcher-0"])["/etc/mpi/hostfile"]).toBe(`worker-0 slots=${slots}\n`);
});

test("XGBoost's workers follow its master", () => {
  const world = { MASTER_ADDR: "10.0.0.1", MASTER_PORT: "20000", PYTHONUNBUFFERED: "1" };
  const ports = [20_000, 20_001, 20_001];
  expect(wiringOf("xgboost", { master: 1, worker: 2 }, { ports })["worker-1"]).toEqual({
    ...world,
    WORLD_SIZE: "3",
    RANK: "2",
    WORKER_PORT: "20001",
    WORKER_ADDRS: "10.0.0.2,10.0.0.3",
  });
  expect(wiringOf("xgboost", { master: 1 })["master-0"]).toEqual({
    ...world,
    WORLD_SIZE: "1",
    RANK: "0",
  });
});

test("XGBoost gets no list of workers if one port does not reach them all", () => {
  const members = Object.values(wiringOf("xgboost", { master: 1, worker: 2 }));
  expect(members.map(({ WORKER_PORT }) => WORKER_PORT)).toEqual(["20001", "20001", "20002"]);
  for (const member of members) expect(member).not.toHaveProperty("WORKER_ADDRS");
});

test("Paddle has servers and trainers only with a master", () => {
  const common = {
    PADDLE_JOB_ID: "j-1",
    PADDLE_NNODES: "2",
    PADDLE_MASTER: "10.0.0.1:20000",
    PYTHONUNBUFFERED: "1",
  };
  expect(wiringOf("paddle", { master: 1, worker: 1 })).toEqual({
    "master-0": { ...common, POD_IP: "10.0.0.1", PADDLE_SERVER_NUM: "1" },
    "worker-0": { ...common, POD_IP: "10.0.0.2", PADDLE_TRAINER_NUM: "1" },
  });
  expect(wiringOf("paddle", { worker: 2 })["worker-1"]).toEqual({ ...common, POD_IP: "10.0.0.2" });
});

test("MXNet's members find its scheduler", () => {
  const members = wiringOf("mxnet", { scheduler: 1, server: 1, worker: 2 });
  const { MX_CONFIG, ...others } = members["worker-1"];
  expect(JSON.parse(MX_CONFIG)).toEqual({
    cluster: {
      scheduler: [{ url: "10.0.0.1", port: 20_000 }],
      server: [{ url: "10.0.0.2", port: 20_001 }],
      worker: [
        { url: "10.0.0.3", port: 20_002 },
        { url: "10.0.0.4", port: 20_003 },
      ],
    },
    labels: {},
    task: { type: "worker", index: 1 },
  });
  expect(others).toEqual({
    DMLC_PS_ROOT_URI: "10.0.0.1",
    DMLC_PS_ROOT_PORT: "20000",
    DMLC_NUM_SERVER: "1",
    DMLC_NUM_WORKER: "2",
    DMLC_ROLE: "worker",
    DMLC_USE_KUBERNETES: "1",
    DMLC_NODE_HOST: "10.0.0.4",
    DMLC_WORKER_ID: "1",
  });
  expect(members["server-0"]).not.toHaveProperty("DMLC_WORKER_ID");
});

test("Dask's workers and its runner find its scheduler", () => {
  const DASK_SCHEDULER_ADDRESS = "tcp://10.0.0.2:20001";
  expect(wiringOf("dask", { runner: 1, scheduler: 1, worker: 1 })).toEqual({
    "runner-0": { DASK_SCHEDULER_ADDRESS },
    "scheduler-0": {},
    "worker-0": { DASK_SCHEDULER_ADDRESS, DASK_WORKER_NAME: "worker-0" },
  });
});

test("Ray's workers find its head", () => {
  const common = { RAY_ADDRESS: "10.0.0.1:20000", RAY_PORT: "20000", RAY_CLUSTER_NAME: "j-1" };
  expect(wiringOf("ray", { head: 1, worker: 1 })).toEqual({
    "head-0": common,
    "worker-0": { ...common, FQ_RAY_IP: "10.0.0.1", RAY_IP: "10.0.0.1" },
  });
});

test("an IPv6 host has brackets before a port, and none alone", () => {
  const last = (name, roles, gang) =>
    Object.values(wiringOf(name, roles, { network: "fd00::", gang })).at(-1);
  const first = "[fd00::1]:20000";
  expect(last("pytorch", { worker: 2 }).MASTER_ADDR).toBe("fd00::1");
  expect(last("pytorch", { worker: 2 }, { Elastic: true }).PET_RDZV_ENDPOINT).toBe(first);
  expect(JSON.parse(last("tensorflow", { worker: 2 }).TF_CONFIG).cluster.worker[0]).toBe(first);
  expect(last("dask", { scheduler: 1, runner: 1 }).DASK_SCHEDULER_ADDRESS).toBe(`tcp://${first}`);
  expect(last("ray", { head: 1, worker: 1 })).toMatchObject({
    RAY_ADDRESS: first,
    RAY_IP: "fd00::1",
  });
});
