/** Has the browser save the data as a download. */
export function saveFile(name: string, data: Blob): void {
  const href = URL.createObjectURL(data);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
