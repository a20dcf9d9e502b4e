/** Replaces the keys, strings and numbers of a JSON text. `replace` gets and returns each as JSON. */
export function replaceJsonValues(json: string, replace: (token: string) => string): string {
  // With these two escapes in another form, every quote starts or ends a string.
  const plain = json.replace(/\\[\\"]/g, (each) => (each === '\\"' ? "\\u0022" : "\\u005c"));
  return plain.replace(/"[^"]*"|-?\d[\d.eE+-]*/g, replace);
}
