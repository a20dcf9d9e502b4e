import { isDeepStrictEqual } from "node:util";
import { FAULTS } from "./handlers.ts";

const EARLIER_VERSIONS_KEPT = 4;

/**
 * Holds a handler to the promises of streams. Every call names the call whose state it began with,
 * so the final state has a chain of calls behind it. The broker numbers each delivery of a reading.
 */
export class HandlerReferee {
  /** By number, including those that a crash undid. */
  calls = [];
  #site;
  #broken = [];
  #reverts = [];
  #fallbacks = [];
  #arrivedAtReboots = new Set();
  #newestVersion = 0;
  #acknowledged = new Map();
  #faulted = new Set();
  #counts = { runs: 0, failed: 0, dropped: 0 };

  watch({ fleet, site }) {
    this.#site = site;
    site.numbersDeliveries = true;
    site.onAcknowledged = (text, topic) => this.#acknowledged.set(deliveryOf(topic), text);
    const reboot = fleet.reboot.bind(fleet);
    fleet.reboot = async (node) => {
      await reboot(node);
      this.#arrivedAtReboots.add(new Set(site.received).size);
    };
    fleet.onFault = ([, topic]) => this.#faulted.add(deliveryOf(topic));
    fleet.onLoad = (instance, state) => this.#onLoad(instance, state);
    fleet.onCall = ({ version, revertsTo }, [timeMs, topic, text], parent) => {
      const delivery = topic && deliveryOf(topic);
      const call = { number: this.calls.length, parent, timeMs, delivery, text, version };
      // A revert runs as the version that it restores.
      return this.calls.push({ ...call, runsAs: revertsTo ?? version }) - 1;
    };
    fleet.hub.disk.onChange = ({ key, value }) => {
      if (key.startsWith("job/") && value?.revert)
        this.#reverts[value.version] = { version: value.version, to: value.revert.to };
    };
  }

  /** @throws if a promise has been broken. */
  checkSoFar(stats) {
    for (const name of stats ? Object.keys(this.#counts) : []) {
      const [before, now] = [this.#counts[name], stats[name]];
      this.#hold(now >= before, "counters never go backwards", `${name}: ${before}, ${now}`);
      this.#counts[name] = now;
    }
    if (this.#broken.length > 0) throw new Error(this.#broken[0]);
  }

  /** For the time when nothing is queued. `failed` has the topics of the messages that are set aside. */
  checkEnd({ state, failed, stats, dropsOldest }) {
    this.#checkState(state);
    const chain = this.#chainOf(state.last);
    const arrived = [...new Set(this.#site.received)].map((number) => this.calls[number]);
    const inChain = new Set(chain);
    for (const [index, call] of arrived.entries()) {
      const isKept = inChain.has(call) || this.#isReverted(call);
      this.#hold(isKept, "no output is contradicted by a later state", call);
      // A power cut can undo drops, and that output then goes after later output that was sent.
      const mayGoBack = dropsOldest && this.#arrivedAtReboots.has(index);
      const isInOrder = mayGoBack || call.number > (arrived[index - 1]?.number ?? -1);
      this.#hold(isInOrder, "output is in order", call);
    }

    const counted = [...new Set([...chain, ...arrived])];
    const outcomes = new Map();
    const ended = counted.map(({ delivery }) => delivery).filter((each) => each !== undefined);
    for (const delivery of [...ended, ...failed.map(deliveryOf)]) {
      this.#hold(!outcomes.has(delivery), "a message changes the state once", { delivery });
      outcomes.set(delivery, true);
    }
    const lost = [...this.#acknowledged.keys()].filter((delivery) => !outcomes.has(delivery));
    const isSent = new Set(arrived);
    const unsent = chain.filter((call) => !isSent.has(call));
    const uncounted = lost.length + unsent.length - stats.dropped;
    if (dropsOldest) this.#hold(uncounted <= 0, "every drop is counted", { uncounted });
    else {
      this.#hold(lost.length === 0, "an acknowledged message is not lost", lost);
      this.#hold(unsent.length === 0, "output is delivered", unsent[0]);
      this.#hold(stats.dropped === 0, "nothing is dropped unless the job allows it", stats);
    }
    for (const delivery of failed.map(deliveryOf)) {
      const text = this.#acknowledged.get(delivery) ?? "throw";
      const isFaulty = FAULTS.some((word) => text.endsWith(word));
      this.#hold(isFaulty, "only a faulty message stays set aside", text);
    }
    this.#checkOrderOf(chain);
    this.checkSoFar(stats);
  }

  #onLoad(instance, state) {
    this.#checkState(state);
    const { version, revertsTo } = instance;
    const to = revertsTo ?? version;
    // A node goes back to the stable version by itself, even while it is cut off.
    if (version < this.#newestVersion) this.#fallbacks.push({ before: this.calls.length, to });
    this.#newestVersion = Math.max(this.#newestVersion, version);
    // A revert that the node has missed takes over the state in the same way as one that it runs.
    for (const revert of this.#reverts.filter((each) => each.version < version))
      if (this.#newestVersion - revert.to > EARLIER_VERSIONS_KEPT)
        for (const call of this.#chainOf(state.last))
          if (call.version < revert.version)
            call.takenOverBy = Math.min(call.takenOverBy ?? call.runsAs, revert.to);
    const kept = this.#chainOf(state.last).filter((call) => (call.takenOverBy ?? call.runsAs) > to);
    // A revert to a version whose state is no longer kept takes over the present state.
    if (this.#newestVersion - to > EARLIER_VERSIONS_KEPT)
      for (const call of kept) call.takenOverBy = to;
    else
      this.#hold(kept.length === 0, "a reverted version's changes are undone", [instance, kept[0]]);
  }

  /** The state must be exactly what its chain of calls made. */
  #checkState(state) {
    const made = {};
    for (const { number } of this.#chainOf(state.last)) {
      made.last = number;
      made[`key${number % 31}`] = (made[`key${number % 31}`] ?? 0) + 1;
    }
    this.#hold(isDeepStrictEqual(state, made), "the state is stored whole", { state, made });
  }

  /** A message that has failed before may be replayed after later ones. */
  #checkOrderOf(chain) {
    const latest = { delivery: -1, tickMs: 0 };
    for (const call of chain.filter(({ delivery }) => !this.#faulted.has(delivery))) {
      const [kind, value] =
        call.delivery === undefined ? ["tickMs", call.timeMs] : ["delivery", call.delivery];
      this.#hold(value > latest[kind], "messages and ticks are handled in order", call);
      latest[kind] = value;
    }
  }

  #isReverted({ number, version, runsAs }) {
    return (
      this.#reverts.some((revert) => revert.version > version && revert.to < runsAs) ||
      this.#fallbacks.some(({ before, to }) => number < before && to < runsAs)
    );
  }

  /** Oldest first. */
  #chainOf(last) {
    const chain = [];
    for (let call = this.calls[last]; call; call = this.calls[call.parent]) chain.push(call);
    return chain.reverse();
  }

  #hold(isKept, promise, details) {
    if (!isKept) this.#broken.push(`Broke "${promise}": ${JSON.stringify(details).slice(0, 300)}`);
  }
}

function deliveryOf(topic) {
  return Number(topic.split("/").at(-1));
}
