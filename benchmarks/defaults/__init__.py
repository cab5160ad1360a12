"""What `jat run` scores with no setting, beside boosted trees and a tuned GAT."""
