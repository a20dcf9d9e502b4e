import { groupBy } from "../../../core/base/group-by.ts";
import { quote } from "../../../core/base/messages.ts";
import type { QueryRequest } from "../../../core/jobfile/query-job.ts";
import { NAMED_NODES_MAX } from "../../../core/jobfile/schema/job-schema.ts";
import { type FoundType, type GivenType, nameKey } from "../../../core/model/task/engines/sql.ts";
import { type Answered, type Missing, type Outcomes, withSameColumns } from "./collect.ts";

/** A second round settles the types, unless files change or nodes connect meanwhile. */
const ROUNDS_MAX = 3;

interface NodeColumn extends FoundType {
  Node: string;
}

/** A column that some nodes must read again, with the type that it has in the whole fleet. */
interface Retyping {
  type: GivenType;
  columns: NodeColumn[];
}

/**
 * Runs a query so that each column has one type on all nodes. A node finds the types from its own
 * values, so `value / 2` would drop the fraction on a node that happens to have only whole numbers.
 * Such nodes are asked again, with the type that the column has in all of the data together.
 */
export async function askWithSameTypes(
  first: QueryRequest,
  ask: (request: QueryRequest) => Promise<Outcomes>,
): Promise<Outcomes> {
  let request = first;
  let outcomes = await ask(request);
  for (let round = 1; ; round++) {
    outcomes = withSameColumns(outcomes);
    outcomes = withMissing(outcomes, columnsOf(outcomes.answered).flatMap(ambiguousIn));
    const retypings = columnsOf(outcomes.answered).flatMap((each) => retypingOf(each) ?? []);
    const nodes = new Set(retypings.flatMap(({ columns }) => columns.map(({ Node }) => Node)));
    if (nodes.size === 0 || round === ROUNDS_MAX) {
      const Reason = "has columns whose types kept changing. Give the table's Types.";
      return byName(
        withMissing(
          outcomes,
          [...nodes].map((Node) => ({ Node, Reason })),
        ),
      );
    }
    request = retypings.reduce(withType, request);
    if (nodes.size > NAMED_NODES_MAX) outcomes = await ask(request);
    else {
      const again = await ask({ ...request, Selector: undefined, Nodes: [...nodes] });
      const { answered, missing } = outcomes;
      outcomes = {
        answered: [...answered.filter(({ Node }) => !nodes.has(Node)), ...again.answered],
        missing: [...missing, ...again.missing],
      };
    }
  }
}

/** Each column of each table, as every node has found it. */
function columnsOf(answered: Answered[]): NodeColumn[][] {
  const all = answered.flatMap(({ Node, Types = [] }) => Types.map((each) => ({ ...each, Node })));
  return [
    ...groupBy(all, ({ Table, Column }) => JSON.stringify([Table, nameKey(Column)])).values(),
  ];
}

/** The nodes with text in a column that may as well be one of numbers, such as a broken sensor's ERR. */
function ambiguousIn(columns: NodeColumn[]): Missing[] {
  const hasText = columns.some(({ Type }) => Type === "text");
  const numeric =
    columns.find(({ Type }) => Type === "real") ??
    columns.find(({ Type }) => Type === "integer" && !hasText);
  if (!numeric) return [];
  return columns.flatMap(({ Node, Table, Column, Type, Example }) => {
    if (Type !== "text" && Type !== "words") return [];
    const where = Example
      ? ` (${quote(Example.Text)} in ${Example.File}, line ${Example.Line})`
      : "";
    const Reason = `has text in the column ${quote(Column)}${where}, and ${numeric.Node} has numbers. In the Types of ${Table}, set ${Column} to number, which counts rows with words as unreadable, or to text.`;
    return { Node, Reason };
  });
}

function retypingOf(all: NodeColumn[]): Retyping | undefined {
  const having = (...types: FoundType["Type"][]): NodeColumn[] =>
    all.filter(({ Type }) => types.includes(Type));
  if (having("text").length > 0) return { type: "text", columns: having("integer") };
  if (having("real").length > 0) return { type: "real", columns: having("integer", "missing") };
  if (having("integer").length > 0) return { type: "number", columns: having("missing") };
  return undefined;
}

function withType(request: QueryRequest, { type, columns: [found] }: Retyping): QueryRequest {
  if (!found) return request;
  const tables = Object.entries(request.Tables).map(([name, table]) => {
    if (name !== found.Table) return [name, table] as const;
    const others = Object.entries(table.Types ?? {}).filter(
      ([column]) => nameKey(column) !== nameKey(found.Column),
    );
    const Types = Object.fromEntries([...others, [found.Column, type] as const]);
    return [name, { ...table, Types }] as const;
  });
  return { ...request, Tables: Object.fromEntries(tables) };
}

function withMissing({ answered, missing }: Outcomes, more: Missing[]): Outcomes {
  const byNode = new Map(more.map((each) => [each.Node, each]));
  return {
    answered: answered.filter(({ Node }) => !byNode.has(Node)),
    missing: [...missing, ...byNode.values()],
  };
}

function byName({ answered, missing }: Outcomes): Outcomes {
  const compare = (a: { Node: string }, b: { Node: string }): number => (a.Node < b.Node ? -1 : 1);
  return { answered: answered.toSorted(compare), missing: missing.toSorted(compare) };
}
