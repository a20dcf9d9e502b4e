import { type ComponentChildren, Fragment, type JSX } from "preact";
import { useEffect } from "preact/hooks";
import { searchForLabel } from "../../../../core/model/search.ts";

export interface Children {
  children?: ComponentChildren;
}

interface HeadingProps extends Children {
  title: string;
  badge?: ComponentChildren;
  below?: ComponentChildren;
}

/** Names the browser's tab while the component is shown. */
export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Dunlin`;
    return () => {
      document.title = "Dunlin";
    };
  }, [title]);
}

/** A page's heading. The children are the page's actions. */
export function Heading({ title, badge, below, children }: HeadingProps): JSX.Element {
  useTitle(title);
  return (
    <div class="heading">
      <div>
        <div class="row">
          <h1>{title}</h1>
          {badge}
        </div>
        {below && <p class="muted">{below}</p>}
      </div>
      <div class="row">{children}</div>
    </div>
  );
}

type CardProps = Children & { title: string; aside?: ComponentChildren };

export function Card({ title, aside, children }: CardProps): JSX.Element {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <div class="row">{aside}</div>
      </header>
      {children}
    </section>
  );
}

export function Empty({ title, children }: Children & { title: string }): JSX.Element {
  return (
    <div class="empty">
      <h3>{title}</h3>
      {children}
    </div>
  );
}

/** Secondary text. Empty text gives `undefined`, so that a table can leave out an empty column. */
export function note(text: string | undefined, variant = "muted"): JSX.Element | undefined {
  return text ? (
    <span class={variant} title={variant.includes("clipped") ? text : undefined}>
      {text}
    </span>
  ) : undefined;
}

/** A fact without a value is left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }): JSX.Element {
  return (
    <dl class="facts">
      {Object.entries(of)
        .filter(([, value]) => value || value === 0)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

interface TableProps<Row> {
  rows: readonly Row[];
  /**
   * The columns, by heading. On a phone, a heading that starts with `-` hides its column, and `+` moves
   * the column below the row. A column with no values is always hidden.
   */
  columns: Record<string, (row: Row) => ComponentChildren>;
  /** Identifies rows that can be reordered, so that an open dialog stays with its row. */
  keyOf?(row: Row): string;
}

export function Table<Row>({ rows, columns, keyOf }: TableProps<Row>): JSX.Element {
  const all = Object.entries(columns)
    .filter(([, cell]) => rows.some((row) => cell(row) !== undefined))
    .map(([name, cell]) => ({
      name: name.replace(/^[-+]/, ""),
      cell,
      kind: /^[-+]/.test(name) ? "spare" : undefined,
      goesBelow: name.startsWith("+"),
    }));
  const below = all.find(({ goesBelow }) => goesBelow)?.cell;
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {all.map(({ name, kind }) => (
              <th key={name} class={kind}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <Fragment key={keyOf?.(row) ?? index}>
              <tr>
                {all.map(({ name, cell, kind }) => (
                  <td key={name} class={kind}>
                    {cell(row)}
                  </td>
                ))}
              </tr>
              {below?.(row) && (
                <tr class="below">
                  <td colSpan={all.length}>{below(row)}</td>
                </tr>
              )}
            </Fragment>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** Each label links to the list, filtered by that label. */
export function Labels({ of, list }: { of: Record<string, string>; list: string }): JSX.Element {
  return (
    <div class="chips">
      {Object.entries(of).map(([key, value]) => (
        <a
          key={key}
          class="chip"
          href={`${list}?${new URLSearchParams({ q: searchForLabel(key, value) })}`}
        >
          <span class="muted">{key}</span> {value}
        </a>
      ))}
    </div>
  );
}

interface SelectProps extends Children {
  label: string;
  value: string | number | undefined;
  onChange(value: string): void;
}

export function Select({ label, value, onChange, children }: SelectProps): JSX.Element {
  return (
    <select
      aria-label={label}
      value={value}
      onChange={(event) => onChange(event.currentTarget.value)}
    >
      {children}
    </select>
  );
}
