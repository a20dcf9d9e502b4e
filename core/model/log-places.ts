import { invalid } from "../base/errors.ts";
import { type Frame, STDERR } from "../base/frames.ts";

/** A frame of this type names the source of the frames after it: a run, or a note about a run. */
export const SOURCE = 3;

/** A source frame with this prefix lists the positions up to which `tail` has skipped. */
export const SKIPPED_TO = "@";

/** The longest list of positions that fits in a request beside its other headers. */
export const PLACES_LENGTH_MAX = 12_000;

const PLACE = /^([\w.-]{1,32})~(\d{1,12})~(\d{1,12})$/;

const IN_SEGMENT = /^(\w+\.\d+)(?:-([0-9a-z]+)(?:\.gap)?)?$/;

/** Each segment of a run's log is a source, so a position stays valid when older segments are dropped. */
export function segmentSource(run: string, segment: number): string {
  return segment === 0 ? run : `${run}-${segment.toString(36)}`;
}

/** How many bytes of each stream a reader has had, from each source in a job's log. */
export class LogPlaces {
  readonly #counts = new Map<string, [stdout: number, stderr: number]>();
  /** By run, the newest segment that the reader has reached. */
  readonly #segments = new Map<string, number>();

  static parse(text: string): LogPlaces {
    const places = new LogPlaces();
    for (const place of text === "" ? [] : text.split(",")) {
      const [, source, stdout, stderr] = PLACE.exec(place) ?? [];
      if (source === undefined)
        throw invalid("is not a list of places", "Write each as SOURCE~STDOUT~STDERR, in bytes.");
      places.#reach(source);
      places.#counts.set(source, [Number(stdout), Number(stderr)]);
    }
    return places;
  }

  get sources(): string[] {
    return [...this.#counts.keys()];
  }

  at(source: string, stream: number): number {
    return this.#counts.get(source)?.[stream === STDERR ? 1 : 0] ?? 0;
  }

  segmentIn(run: string): number {
    return this.#segments.get(run) ?? 0;
  }

  advance(source: string, { type, bytes }: Frame): void {
    if (!this.#counts.has(source)) this.#reach(source);
    const counts = this.#counts.get(source) ?? [0, 0];
    counts[type === STDERR ? 1 : 0] += bytes.length;
    this.#counts.set(source, counts);
  }

  toString(): string {
    return [...this.#counts].map(([source, counts]) => [source, ...counts].join("~")).join(",");
  }

  /** Forgets the run's previous segment, so that the list does not grow as a log rotates. */
  #reach(source: string): void {
    const [, run, base36 = "0"] = IN_SEGMENT.exec(source) ?? [];
    const segment = Number.parseInt(base36, 36);
    if (run === undefined || segment <= this.segmentIn(run)) return;
    const previous = segmentSource(run, this.segmentIn(run));
    this.#counts.delete(previous);
    if (previous !== run) this.#counts.delete(`${previous}.gap`);
    this.#segments.set(run, segment);
  }
}
