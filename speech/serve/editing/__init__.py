"""What the editor needs of a server, and the small server of `speech edit`."""
