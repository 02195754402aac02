"""What runs on the lab's hosts, as its users. These import only the standard library."""
