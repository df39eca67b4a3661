"""How clients talk to the service: the messages, their transport, and starting and stopping it."""
