// Drawn after the charts, to tell a dragged slider that its report has been answered.
export default ({ data }) => void dispatchEvent(new CustomEvent("majestic-answered", { detail: data.id }));
