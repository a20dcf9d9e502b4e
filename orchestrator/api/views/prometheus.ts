import { slicesOf } from "../framework/slices.ts";

export type Labels = Record<string, string>;

/** A metric's name without its prefix, its help, and its value for a subject if it has one. */
export type Metric<Subject> = [
  name: string,
  help: string,
  read: (subject: Subject) => number | undefined,
];

/**
 * Writes metrics that have a sample for each subject, in Prometheus's text format. prom-client would
 * format all samples in one piece, which holds up every other request in a large fleet.
 */
export async function* metricsOver<Subject>(
  subjects: readonly Subject[],
  labelsOf: (subject: Subject) => Labels,
  metrics: Metric<Subject>[],
): AsyncGenerator<string> {
  for (const [shortName, help, read] of metrics) {
    const name = `dunlin_${shortName}`;
    const type = name.endsWith("_total") ? "counter" : "gauge";
    yield `\n# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
    for await (const slice of slicesOf(subjects)) {
      let lines = "";
      for (const subject of slice) {
        const value = read(subject);
        if (value !== undefined) lines += `${name}${formatLabels(labelsOf(subject))} ${value}\n`;
      }
      yield lines;
    }
  }
}

function formatLabels(labels: Labels): string {
  const pairs = Object.entries(labels).map(
    ([key, value]) => `${key}="${value.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`,
  );
  return pairs.length > 0 ? `{${pairs.join(",")}}` : "";
}
