import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { cellText, isNumber } from "../../../../core/api/query/cells.ts";
import { csvLine } from "../../../../core/api/query/csv.ts";
import { type Gap, missingNodes, unreadableRows } from "../../../../core/api/query/gaps.ts";
import type { QueryReply } from "../../../../core/api/replies/index.ts";
import { plural, shortened } from "../../../../core/base/messages.ts";
import { Card, Empty } from "../parts/layout.tsx";
import { saveFile } from "../parts/save-file.ts";
import { Chart } from "./chart.tsx";

const PAGE_ROWS = 100;
const CELL_LENGTH_MAX = 1000;
/** Without a byte-order mark, Excel does not read a CSV file as UTF-8. */
const BYTE_ORDER_MARK = "\uFEFF";

export function Answer({ reply }: { reply: QueryReply }): JSX.Element {
  return (
    <>
      <GapNotice tone="bad" gap={missingNodes(reply)} />
      <GapNotice tone="warn" gap={unreadableRows(reply)} />
      {reply.Answered.length > 0 && <Rows reply={reply} />}
      <Chart reply={reply} />
    </>
  );
}

function GapNotice({ tone, gap }: { tone: string; gap: Gap | undefined }): JSX.Element | null {
  return gap ? (
    <div class={`notice ${tone}`} role="alert">
      <div>
        <strong>{gap.title}</strong>
        {gap.details.map((line, index) => (
          <p key={index}>{line}</p>
        ))}
      </div>
    </div>
  ) : null;
}

function Rows({ reply }: { reply: QueryReply }): JSX.Element {
  const { Columns, Rows, Answered } = reply;
  const [from, setFrom] = useState(0);
  const shown = Rows.slice(from, from + PAGE_ROWS);
  const alignments = Columns.map((_, at) =>
    shown.some((row) => isNumber(row[at] ?? null)) ? "number" : undefined,
  );
  return (
    <Card
      title="Answer"
      aside={
        <>
          <span class="muted">
            {plural(Rows.length, "row")} from {plural(Answered.length, "node")}
          </span>
          <button type="button" onClick={() => downloadCsv(reply)}>
            Download CSV
          </button>
        </>
      }
    >
      {Rows.length === 0 ? (
        <Empty title="No row matches" />
      ) : (
        <div class="table answer">
          <table>
            <thead>
              <tr>
                {Columns.map((name, at) => (
                  <th key={at} class={alignments[at]}>
                    {name}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {shown.map((row, index) => (
                <tr key={index}>
                  {row.map((value, at) => (
                    <td key={at} class={alignments[at]}>
                      <bdi class={value === null ? "muted" : undefined}>
                        {shortened(cellText(value), CELL_LENGTH_MAX)}
                      </bdi>
                    </td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      )}
      {Rows.length > PAGE_ROWS && (
        <div class="row end answer-pages">
          <span class="muted">
            Rows {from + 1} to {from + shown.length}
          </span>
          <button type="button" disabled={from === 0} onClick={() => setFrom(from - PAGE_ROWS)}>
            Previous
          </button>
          <button
            type="button"
            disabled={from + PAGE_ROWS >= Rows.length}
            onClick={() => setFrom(from + PAGE_ROWS)}
          >
            Next
          </button>
        </div>
      )}
    </Card>
  );
}

function downloadCsv({ Columns, Rows }: QueryReply): void {
  const lines = [Columns, ...Rows].map((row) => `${csvLine(row)}\n`);
  saveFile("query.csv", new Blob([BYTE_ORDER_MARK, lines.join("")], { type: "text/csv" }));
}
