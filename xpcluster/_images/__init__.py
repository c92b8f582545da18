"""What images need beyond their pixels as rows: neighbourhoods, and the signatures and colours of classes."""
