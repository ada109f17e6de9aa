"""Downloads from the GDC, UCSC Xena, the Gene Ontology and NCBI Gene."""
