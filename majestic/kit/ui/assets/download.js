// Saves a file that the server has just made, once.
components.download = ({ data, parentElement }) => {
  if (parentElement.saved === data.id) return;
  parentElement.saved = data.id;
  const bytes = Uint8Array.from(atob(data.base64), (letter) => letter.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: data.type }));
  Object.assign(document.createElement("a"), { href, download: data.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
};
