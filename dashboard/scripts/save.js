export default function ({data}) {
  if (window.heartgraphSaved === data.once) return;  // it is drawn again when the theme changes
  window.heartgraphSaved = data.once;
  const text = atob(data.content), bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  const href = URL.createObjectURL(new Blob([bytes], {type: data.mime}));
  Object.assign(document.createElement("a"), {href, download: data.name}).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
