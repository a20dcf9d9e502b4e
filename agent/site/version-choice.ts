/** The codes with which a broker refuses the version, in MQTT 3.1.1 and in MQTT 5. */
const VERSION_REFUSALS = [1, 0x84];

/**
 * Chooses the MQTT version for each connection to one broker. MQTT 5 is preferred, since there a
 * broker sends a whole burst without waiting, and says when it refuses a message. Some brokers that
 * lack it just disconnect, but so does a proxy whose broker is restarting.
 */
export class VersionChoice {
  #version: 4 | 5 = 5;
  #isUnanswered = false;
  /** What the broker has shown so far. */
  #evidence: "none" | "speaks 3.1.1" | "lacks 5" | "speaks 5" = "none";

  next(): 4 | 5 {
    const wasUnanswered = this.#isUnanswered;
    this.#isUnanswered = false;
    if (!wasUnanswered || this.#evidence === "speaks 5") return this.#version;
    if (this.#evidence === "speaks 3.1.1") this.#evidence = "lacks 5";
    else if (this.#evidence === "lacks 5") this.#evidence = "none";
    this.#version = this.#version === 5 ? 4 : 5;
    return this.#version;
  }

  /** The socket has connected. */
  onReached(): void {
    this.#isUnanswered = true;
  }

  /** Returns false if the connection should be ended, to try MQTT 5 now that the broker is up. */
  onAccepted(): boolean {
    this.#isUnanswered = false;
    if (this.#version === 5) this.#evidence = "speaks 5";
    if (this.#evidence !== "none") return true;
    this.#evidence = "speaks 3.1.1";
    this.#version = 5;
    return false;
  }

  onRefused(code: number): void {
    this.#isUnanswered = false;
    if (!VERSION_REFUSALS.includes(code)) return;
    this.#evidence = this.#version === 5 ? "lacks 5" : "none";
    this.#version = this.#version === 5 ? 4 : 5;
  }
}
