import type { Vitals } from "../../core/model/node.ts";
import type { Moment } from "../scheduler/plan/evaluation.ts";
import type { Snapshot } from "../scheduler/plan/snapshot.ts";
import { MINUTE_MS, MinuteRing } from "./minute-ring.ts";
import { NodeActivity, SAMPLE_FIELDS, type Sample, type SampleField } from "./node-activity.ts";

/** Every job has a history of its totals. This many pairs of a job and a node have one too, in 24 MB. */
export const NODE_HISTORIES_MAX = 4096;

type Ring = MinuteRing<SampleField>;

interface JobActivity {
  totals: Ring;
  nodes: Map<string, { activity: NodeActivity; ring?: Ring }>;
}

export type Pace = Pick<Sample, "runsPerSecond" | "oldestAgeMs">;

/** The rates of the nodes' triggers, the ages of their queues, and their history. It is only in memory. */
export class TriggerActivity {
  readonly #state: () => Pick<Snapshot, "job" | "node" | "presence">;
  readonly #now: () => Moment;
  readonly #jobs = new Map<string, JobActivity>();
  #sampledMinute: number | undefined;

  constructor(state: () => Pick<Snapshot, "job" | "node" | "presence">, now: () => Moment) {
    this.#state = state;
    this.#now = now;
  }

  /** Takes a heartbeat. The first one of each minute also has every trigger sampled. */
  add(nodeId: string, vitals: Vitals): void {
    const { wallMs, steadyMs } = this.#now();
    for (const [jobId, stats] of Object.entries(vitals.tallies ?? {})) {
      const job = this.#state().job(jobId);
      if (!job?.spec.Trigger) continue;
      const { nodes } = this.#jobs.get(jobId) ?? this.#addJob(jobId);
      const known = nodes.get(nodeId);
      if (known) known.activity.add(stats, vitals, steadyMs);
      else {
        const activity = new NodeActivity(stats, vitals, steadyMs, wallMs - job.createdAtMs);
        nodes.set(nodeId, { activity });
      }
    }
    const minute = Math.floor(wallMs / MINUTE_MS);
    if (minute === this.#sampledMinute) return;
    this.#sampledMinute = minute;
    this.#forgetGone();
    this.#sampleAll();
  }

  paceOf(jobId: string, nodeId: string): Pace {
    const activity = this.#jobs.get(jobId)?.nodes.get(nodeId)?.activity;
    const { connected } = this.#state().presence(nodeId);
    return {
      runsPerSecond: connected ? activity?.runsPerSecond : undefined,
      oldestAgeMs: activity?.oldestAgeMs(this.#now().steadyMs, connected),
    };
  }

  /** One node's samples or the job's totals, oldest first. The last is of the minute so far. */
  historyOf(jobId: string, nodeId?: string): (Sample & { atMs: number })[] {
    const job = this.#jobs.get(jobId);
    if (!job) return [];
    const { wallMs } = this.#now();
    const latest = totalOf(
      [...(nodeId === undefined ? job.nodes.keys() : [nodeId])].map((id) => {
        const node = job.nodes.get(id);
        return node ? this.#sampleOf(id, node.activity) : {};
      }),
    );
    const ring = nodeId === undefined ? job.totals : job.nodes.get(nodeId)?.ring;
    const earlier = (ring?.list() ?? []).filter(({ atMs }) => atMs < wallMs);
    return isEmpty(latest) ? earlier : [...earlier, { atMs: wallMs, ...latest }];
  }

  #addJob(jobId: string): JobActivity {
    const job = { totals: new MinuteRing(SAMPLE_FIELDS), nodes: new Map() };
    this.#jobs.set(jobId, job);
    return job;
  }

  #sampleOf(nodeId: string, activity: NodeActivity): Sample {
    return activity.sample(this.#now().steadyMs, this.#state().presence(nodeId).connected);
  }

  #forgetGone(): void {
    const state = this.#state();
    for (const [jobId, { nodes }] of this.#jobs) {
      if (!state.job(jobId)?.spec.Trigger) this.#jobs.delete(jobId);
      for (const nodeId of nodes.keys()) {
        const { vitals } = state.presence(nodeId);
        if (!state.node(nodeId) || (vitals && !vitals.tallies?.[jobId])) nodes.delete(nodeId);
      }
    }
  }

  #sampleAll(): void {
    const { wallMs } = this.#now();
    const pairs = [...this.#jobs.values()].flatMap(({ nodes }) => [...nodes.values()]);
    let ringsLeft = NODE_HISTORIES_MAX - pairs.filter(({ ring }) => ring).length;
    for (const { totals, nodes } of this.#jobs.values()) {
      const samples = [...nodes].map(([nodeId, node]) => {
        const sample = this.#sampleOf(nodeId, node.activity);
        node.activity.beginNextSample();
        if (!node.ring && ringsLeft-- > 0) node.ring = new MinuteRing(SAMPLE_FIELDS);
        if (!isEmpty(sample)) node.ring?.set(wallMs, sample);
        return sample;
      });
      const total = totalOf(samples);
      if (!isEmpty(total)) totals.set(wallMs, total);
    }
  }
}

/** The greatest age, and the sums of the other fields. */
function totalOf(samples: Sample[]): Sample {
  const total: Sample = {};
  for (const sample of samples)
    for (const field of SAMPLE_FIELDS) {
      const [value, before = 0] = [sample[field], total[field]];
      if (value !== undefined)
        total[field] = field === "oldestAgeMs" ? Math.max(before, value) : before + value;
    }
  return total;
}

function isEmpty(sample: Sample): boolean {
  return Object.keys(sample).length === 0;
}
