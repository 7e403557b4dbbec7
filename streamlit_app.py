from pathlib import Path

import streamlit as st

from majestic.shell.app import screen, server


def main() -> None:
    screen.start(Path(__file__).parent / "pages")


# `streamlit run` finds this assignment, imports the file and serves it.
app = st.App(main, routes=server.routes(), middleware=server.guards(), lifespan=server.lifespan)

if __name__ == "__main__":  # Under AppTest, which runs the file as a script.
    main()
