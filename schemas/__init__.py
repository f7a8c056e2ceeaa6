"""One definition per format. The generated `*_pb2` modules are public; the rest is internal."""
