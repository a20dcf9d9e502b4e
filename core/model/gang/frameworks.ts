import { authorityOf } from "../net/domains.ts";
import type { RestartPolicy } from "../task/task.ts";
import { demandOf, type Task } from "../task/task.ts";
import type { GangRules } from "./rules.ts";

/** A member, as the others see it. */
export interface Peer {
  role: string;
  /** The member's index within its role. */
  index: number;
  rank: number;
  host: string;
  port: number;
  task: Task;
}

export interface GangTopology {
  jobId: string;
  self: Peer;
  /** All members, by rank. */
  peers: Peer[];
  /** The smallest and largest number of members, if the gang is elastic. */
  elastic?: { min: number; max: number };
}

export interface Wiring {
  env: Record<string, string>;
  /** File contents by path. The files are mounted read-only. */
  files?: Record<string, string>;
}

export interface Framework {
  /** The names that a job's tasks may have. */
  roles: string[];
  /** Roles that a job must have. */
  required?: string[];
  /** Roles of which there can be only one member. */
  single: string[];
  /** Roles that are synonyms, so that a job may have only one of them. */
  exclusive?: string[];
  /** The first of these roles that a job has decides its success. With none, all members do. */
  decisive: string[];
  /** With no decisive role, an elastic gang has succeeded once any member has. */
  endsAsOne?: boolean;
  /** Members listen on nothing but the gang's port, which is all that a bridge lets in. */
  usesOnePort?: boolean;
  /** The role whose members are all expected at one port, each on a host of its own. */
  sharedPortRole?: string;
  CleanUp: GangRules["CleanUp"];
  RestartPolicy?: RestartPolicy;
  takesNewMembers?: boolean;
  wire(topology: GangTopology): Wiring;
}

const MPI_HOSTS = "/etc/mpi/hostfile";
const MPI_SSH_CONFIG = "/etc/mpi/ssh_config";

/** When a member leaves, the others' processes fail. Torchrun's default of 0 would end them all. */
const TORCH_RESTARTS_MAX = 10;

const TABLE = {
  pytorch: {
    roles: ["master", "worker"],
    single: ["master"],
    decisive: ["master"],
    CleanUp: "Wait",
    RestartPolicy: "OnFailure",
    takesNewMembers: true,
    endsAsOne: true,
    wire(topology) {
      const { jobId, self, peers, elastic } = topology;
      const first = leaderOf(topology, "master");
      const rendezvous: Record<string, string> = elastic
        ? {
            PET_NNODES: `${elastic.min}:${elastic.max}`,
            PET_RDZV_BACKEND: "c10d",
            PET_RDZV_ENDPOINT: authorityOf(first),
            PET_RDZV_ID: jobId,
            // torchrun would guess by the host's name, which seldom resolves to this address.
            PET_RDZV_CONF: `is_host=${Number(self.rank === first.rank)}`,
            PET_LOCAL_ADDR: torchNodeName(topology, first),
            PET_MAX_RESTARTS: String(TORCH_RESTARTS_MAX),
            // A shared store's address is announced only once, so a later member would wait for it in vain.
            TORCH_DISABLE_SHARE_RDZV_TCP_STORE: "1",
          }
        : {
            ...worldOf(topology, first),
            WORLD_SIZE: String(peers.reduce((sum, { task }) => sum + torchProcessesOf(task), 0)),
            PET_NNODES: String(peers.length),
            PET_NODE_RANK: String(rankAfter(topology, first)),
            PET_MASTER_ADDR: first.host,
            PET_MASTER_PORT: String(first.port),
          };
      return { env: { PET_LOCAL_ADDR: self.host, ...rendezvous, PYTHONUNBUFFERED: "1" } };
    },
  },
  tensorflow: {
    roles: ["chief", "master", "worker", "ps", "evaluator"],
    single: ["chief", "master", "evaluator"],
    exclusive: ["chief", "master"],
    decisive: ["chief", "master", "worker-0"],
    usesOnePort: true,
    CleanUp: "Stop",
    wire({ self, peers }) {
      const cluster = byRole(peers, authorityOf);
      const config = {
        cluster,
        task: { type: self.role, index: self.index },
        environment: "cloud",
      };
      return { env: { ...(peers.length > 1 && { TF_CONFIG: JSON.stringify(config) }) } };
    },
  },
  mpi: {
    roles: ["launcher", "worker"],
    required: ["launcher", "worker"],
    single: ["launcher"],
    decisive: ["launcher"],
    CleanUp: "Stop",
    wire(topology): Wiring {
      if (topology.self.role !== "launcher") return { env: {} };
      const lines = (line: (name: string, peer: Peer) => string): string =>
        inRole(topology, "worker")
          .map((peer) => `${line(`worker-${peer.index}`, peer)}\n`)
          .join("");
      return {
        // Open MPI 4 reads the first of each pair, and 5 the second.
        env: {
          OMPI_MCA_orte_default_hostfile: MPI_HOSTS,
          PRTE_MCA_prte_default_hostfile: MPI_HOSTS,
          OMPI_MCA_plm_rsh_args: `-F ${MPI_SSH_CONFIG}`,
          PRTE_MCA_plm_ssh_args: `-F ${MPI_SSH_CONFIG}`,
          // Tree spawning would make workers log in to each other.
          OMPI_MCA_plm_rsh_no_tree_spawn: "1",
          PRTE_MCA_plm_ssh_no_tree_spawn: "1",
        },
        files: {
          [MPI_HOSTS]: lines((name, { task }) => `${name} slots=${slotsOf(task)}`),
          // A hostfile can't hold ports. SSH retries, as a worker may still be pulling its image.
          [MPI_SSH_CONFIG]: lines(
            (name, { host, port }) =>
              `Host ${name}\n  HostName ${host}\n  Port ${port}\n  ConnectionAttempts 300`,
          ),
        },
      };
    },
  },
  xgboost: {
    roles: ["master", "worker"],
    required: ["master"],
    single: ["master"],
    decisive: ["master"],
    sharedPortRole: "worker",
    CleanUp: "Wait",
    wire(topology) {
      const workers = inRole(topology, "worker");
      const listener = topology.self.role === "worker" ? topology.self : workers[0];
      // The list has no ports. If they differ, a program that used it would hang or mix up ranks.
      const hasOnePort = new Set(workers.map(({ port }) => port)).size === 1;
      return {
        env: {
          ...worldOf(topology, leaderOf(topology, "master")),
          ...(listener && { WORKER_PORT: String(listener.port) }),
          ...(hasOnePort && { WORKER_ADDRS: workers.map(({ host }) => host).join() }),
          PYTHONUNBUFFERED: "1",
        },
      };
    },
  },
  paddle: {
    roles: ["master", "worker"],
    single: [],
    decisive: ["master"],
    CleanUp: "Wait",
    RestartPolicy: "OnFailure",
    wire(topology) {
      const first = leaderOf(topology, "master");
      const count = topology.self.role === "master" ? "PADDLE_SERVER_NUM" : "PADDLE_TRAINER_NUM";
      return {
        env: {
          PADDLE_JOB_ID: topology.jobId,
          PADDLE_NNODES: String(topology.peers.length),
          PADDLE_MASTER: authorityOf(first),
          // Paddle's launcher uses this address to find out whether it is the master.
          POD_IP: topology.self.host,
          ...(first.role === "master" && { [count]: "1" }),
          PYTHONUNBUFFERED: "1",
        },
      };
    },
  },
  mxnet: {
    roles: ["scheduler", "server", "worker"],
    required: ["scheduler"],
    single: ["scheduler"],
    decisive: ["scheduler"],
    CleanUp: "Wait",
    wire(topology) {
      const { self, peers } = topology;
      const root = leaderOf(topology, "scheduler");
      const cluster = byRole(peers, ({ host, port }) => ({ url: host, port }));
      const task = { type: self.role, index: self.index };
      return {
        env: {
          MX_CONFIG: JSON.stringify({ cluster, labels: {}, task }),
          DMLC_PS_ROOT_URI: root.host,
          DMLC_PS_ROOT_PORT: String(root.port),
          DMLC_NUM_SERVER: String(inRole(topology, "server").length),
          DMLC_NUM_WORKER: String(inRole(topology, "worker").length),
          DMLC_ROLE: self.role,
          // This variable only makes MXNet listen on every address.
          DMLC_USE_KUBERNETES: "1",
          DMLC_NODE_HOST: self.host,
          ...(self.role === "worker" && { DMLC_WORKER_ID: String(self.index) }),
        },
      };
    },
  },
  dask: {
    roles: ["scheduler", "worker", "runner"],
    required: ["scheduler", "runner"],
    single: ["scheduler", "runner"],
    decisive: ["runner"],
    usesOnePort: true,
    CleanUp: "Stop",
    takesNewMembers: true,
    wire(topology): Wiring {
      const { role, index } = topology.self;
      if (role === "scheduler") return { env: {} };
      return {
        env: {
          DASK_SCHEDULER_ADDRESS: `tcp://${authorityOf(leaderOf(topology, "scheduler"))}`,
          ...(role === "worker" && { DASK_WORKER_NAME: `worker-${index}` }),
        },
      };
    },
  },
  ray: {
    roles: ["head", "worker"],
    required: ["head"],
    single: ["head"],
    decisive: ["head"],
    CleanUp: "Stop",
    takesNewMembers: true,
    wire(topology) {
      const head = leaderOf(topology, "head");
      return {
        env: {
          RAY_ADDRESS: authorityOf(head),
          RAY_PORT: String(head.port),
          RAY_CLUSTER_NAME: topology.jobId,
          ...(topology.self.role === "worker" && { FQ_RAY_IP: head.host, RAY_IP: head.host }),
        },
      };
    },
  },
} satisfies Record<string, Framework>;

export type FrameworkName = keyof typeof TABLE;

/** How each framework expects its processes to find each other. */
export const FRAMEWORKS: Readonly<Record<FrameworkName, Framework>> = TABLE;

/** Whether the task is the role whose members listen on the same port. */
export function sharesPort(framework: FrameworkName | undefined, { Name }: Task): boolean {
  return framework !== undefined && FRAMEWORKS[framework].sharedPortRole === Name;
}

function inRole({ peers }: GangTopology, role: string): Peer[] {
  return peers.filter((peer) => peer.role === role);
}

/** The first member of the role, or the first of all members if the role has none. */
function leaderOf(topology: GangTopology, role: string): Peer {
  return inRole(topology, role)[0] ?? topology.peers[0] ?? topology.self;
}

/** The rank with the leader first, wherever the leader's task is in the job. */
function rankAfter({ self }: GangTopology, leader: Peer): number {
  if (self.rank === leader.rank) return 0;
  return self.rank < leader.rank ? self.rank + 1 : self.rank;
}

function worldOf(topology: GangTopology, leader: Peer): Record<string, string> {
  return {
    MASTER_ADDR: leader.host,
    MASTER_PORT: String(leader.port),
    WORLD_SIZE: String(topology.peers.length),
    RANK: String(rankAfter(topology, leader)),
  };
}

/**
 * Torchrun tells its nodes apart by address and process ID, which are equal for two containers on
 * one host. It connects only to the address that sorts first, so these get names that sort last.
 */
function torchNodeName({ self, peers }: GangTopology, leader: Peer): string {
  const sharesHost = peers.some(({ rank, host }) => rank !== self.rank && host === self.host);
  return sharesHost && self.rank !== leader.rank ? `~${self.role}-${self.index}` : self.host;
}

/** The task's torchrun processes. `auto` and `gpu` are known only on the node, and count as one. */
function torchProcessesOf({ Env }: Task): number {
  const count = Env.PET_NPROC_PER_NODE ?? "";
  return /^[1-9]\d{0,3}$/.test(count) ? Number(count) : 1;
}

/** A process for each GPU, or else for each whole core. */
function slotsOf(task: Task): number {
  const { GPU, CPU } = demandOf(task);
  return GPU || Math.floor(CPU) || 1;
}

function byRole<T>(peers: Peer[], show: (peer: Peer) => T): Record<string, T[]> {
  const roles: Record<string, T[]> = {};
  for (const peer of peers) roles[peer.role] = [...(roles[peer.role] ?? []), show(peer)];
  return roles;
}
